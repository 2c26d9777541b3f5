//! What was reviewed is what runs: the plan, the committed bundle, and the export.

use std::fs;
use std::io::Write;

use serde_json::json;

use crate::support::{Output, User, World, eventually, repository};

#[test]
fn a_widening_is_seen_from_the_branch_to_the_prompt() {
    let (user, world) = (User::new(), World::new());
    let (old, new) = (world.site("old"), world.site("new"));
    let settings = |research: &[&str]| {
        let research = json!({"network": {"allow": research}});
        let text = json!({"container": {"enabledAgents": []}, "network": {"allow": [old.name]}, "profiles": {"research": research}});
        user.settings(serde_json::to_string_pretty(&text).unwrap());
    };
    let fetch = format!("curl -fsS https://{}/ >/dev/null && curl -fsS https://{}/new", old.name, new.name);
    settings(&[]);
    user.hole("compile").success();
    user.git_init();
    user.hole("check --base main --fail-on-widening").success();
    user.apply("--profile research --locked", &fetch).code(6);
    user.hole("plan shell:research --exit-code").success().stdout_has("No changes since the last apply");

    user.sh("git switch -qc wider").success();
    settings(&[&new.name]);
    let (added, origin) = (format!("+ host  {}:80,443", new.name), ".hole/settings.json:14 (profile research)");
    (user.hole("check").code(1).stdout_has(".hole/bundle is current").stdout_has(".hole/bundle.research is stale"))
        .stdout_has(&format!("wider     {added}  {origin}"))
        .stdout_has(&format!("+  \"{}\",", new.name))
        .stdout_has("run hole compile");
    user.apply("--profile research --locked", "true").code(125);

    user.hole("compile").success();
    user.sh("git commit -qam widen").success();
    user.hole("check").success();
    user.hole("check --base main --fail-on-widening")
        .code(1)
        .stdout_has("in the profile research")
        .stdout_has(&added)
        .lacks(&old.name);
    user.hole("plan shell:research --exit-code --diff")
        .code(1)
        .stdout_has(&format!("{added}  {origin}"))
        .stdout_has("+++ b/gateway/");

    let digest = user.hole("plan shell:research --json").json()["digest"].as_str().unwrap().to_owned();
    let mut terminal = user
        .hole_command(&format!("apply shell:research --locked --expect {digest} -- bash -c"))
        .arg(fetch)
        .in_terminal();
    let prompt = terminal.wait_for("Grant them?");
    assert!(prompt.contains(&format!("+ {}:80,443  {origin}", new.name)) && !prompt.contains(&old.name), "{prompt}");
    assert!(!new.received("/new"));
    terminal.send("y\r");
    terminal.wait().success().stdout_has("GET /new");
    user.hole("plan shell:research --exit-code").success();
}

#[test]
fn a_bundle_runs_with_no_settings_present() {
    let (user, world) = (User::new(), World::new());
    let (allowed, other) = (world.site("allowed"), world.site("other"));
    user.write(".env", "the-secret");
    user.write(".hole/start.sh", "echo prestart ran\n");
    user.settings(json!({
        "container": {"enabledAgents": []},
        "network": {"allow": [allowed.name]},
        "files": {"exclude": [".env"]},
        "hooks": {"prestart": [{"script": ".hole/start.sh"}]},
    }));
    user.hole("compile --out ../bundle").success();
    user.sh("rm -r .hole").success();
    let script = format!("cat .env; curl -fsS https://{}/in && ! curl -fsS https://{}/out", allowed.name, other.name);
    let ran = user.apply("--bundle ../bundle", &script).success().stdout_has("GET /in").lacks("the-secret");
    assert!(ran.text().contains("prestart ran") && !other.received("/out"));
    user.sh(&format!("curl -fsS http://{}/control", other.address)).success();
}

#[test]
fn one_digest_comes_from_two_folders_homes_and_uids() {
    let digests = [User::without_engine(), User::without_engine().with_ids(4321, 4322)].map(|mut user| {
        user.set_env("USER", format!("user{}", user.uid));
        user.copy_in("examples", format!("of-{}", user.uid));
        let plan = |name| user.hole(&format!("plan of-{}/{name} --json", user.uid)).success().json()["digest"].take();
        ["hooks", "node", "host-database", "allow-lists", "libraries"].map(plan)
    });
    assert!(digests[0].iter().all(|digest| digest.is_string()));
    assert_eq!(digests[0], digests[1]);
}

#[test]
fn the_value_of_a_host_variable_is_in_no_bundle_log_or_argument_list() {
    let mut user = User::new();
    let canary = format!("canary-{:016x}", getrandom::u64().unwrap());
    user.set_env("CANARY", &canary);
    user.settings(json!({"container": {"enabledAgents": []}, "environment": {"TOKEN": "$CANARY"}}));
    // Notes every request, also of containers that are gone in a moment.
    let calls = user.write("../calls", "");
    let noted = fs::File::options().append(true).open(&calls).unwrap();
    user.tap_engine(move |call| (&noted).write_all(format!("{} {}\n", call.line, call.body).as_bytes()).ok().and(None));

    user.hole("compile").success().lacks(&canary);
    user.hole("plan --json").success().lacks(&canary);
    let sandbox = user.sandbox("-n");
    sandbox.sh("echo $TOKEN").success().stdout_is(&canary);
    let search = || {
        user.sh("grep -rlsF -f <(printenv CANARY) . ../.hole ../calls /proc/[0-9]*/cmdline || true")
            .success()
            .stdout_is("")
    };
    search();
    for container in user.engine().containers() {
        user.engine().run(&["inspect", &container]).success().lacks(&canary);
        user.engine().run(&["logs", &container]).lacks(&canary);
    }
    sandbox.finish().success();
    search();
    assert!(user.read(calls).contains("/containers/create"));
    user.sh("ls ../.hole/logs/run-*.log; printenv CANARY >found; grep -rlsF -f <(printenv CANARY) .")
        .success()
        .stdout_has("./found");
}

/// Nothing reserves an export's subnets until it starts, so it stays out of the other tests' pool.
pub fn own_pool(second_byte: u8) -> String {
    format!("10.{second_byte}.0.0/16")
}

/// An export, which is taken down whatever happens: hole's labels are not on it.
struct Exported<'a>(&'a User);

impl Exported<'_> {
    fn compose(&self, words: &[&str]) -> Output {
        self.0.command("docker").arg("compose").args(words).current_dir("export").run()
    }
}

impl Drop for Exported<'_> {
    fn drop(&mut self) {
        self.compose(&["down", "--volumes", "--remove-orphans"]);
    }
}

#[test]
fn plain_compose_runs_an_export_with_the_same_filter_and_hidden_files() {
    let (user, world) = (User::new(), World::new());
    let (allowed, other) = (world.site("allowed"), world.site("other"));
    user.write(".env", "the-secret");
    user.write("keys/id", "the-secret");
    user.write(".hole/start.sh", format!("curl -fsS https://{}/prestart >/dev/null\n", allowed.name));
    user.settings(json!({
        "container": {"enabledAgents": []},
        "network": {"allow": [allowed.name], "subnetPool": own_pool(234)},
        "files": {"exclude": [".env", "keys"]},
        "environment": {"PRICE": "5$ 'each'"},
        "hooks": {"prestart": [{"script": ".hole/start.sh"}]},
    }));
    // The very first thing that the agent does is already filtered.
    let script = format!(
        "sudo curl -fsS -m 20 http://{0}/out && exit 1; curl -fsS https://{1}/out && exit 1; touch export/x && exit 1
         echo >.envrc && exit 1; git init -q; git config a.b c && exit 1; git config branch.b.remote origin || exit 1
         cat .env keys/*; touch made; curl -fsS https://{2}/in && echo \"uid $(id -u) pays $PRICE\"",
        other.address, other.name, allowed.name
    );
    user.hole_command("export shell --trust-project --out export -- bash -c").arg(script).run().success();
    let export = Exported(&user);

    let up = export.compose(&["up", "--exit-code-from", "agent"]).success().lacks("the-secret");
    up.stdout_has("GET /in").stdout_has(&format!("uid {} pays 5$ 'each'", user.uid));
    assert!(allowed.received("/prestart") && !other.received("/out"));
    user.sh(&format!("test -O made; git config branch.b.remote; curl -fsS http://{}/control", other.address)).success();
    assert_eq!(user.engine().containers(), [""; 0], "hole does not take them for its own");
    export
        .compose(&["run", "--rm", "-T", "agent", "curl", "-fsS", &format!("https://{}/again", allowed.name)])
        .success();
    export.compose(&["down"]).success();

    // A filter that does not load keeps the agent from starting.
    user.sh("rm made; echo nonsense >>export/bundle/gateway/netlock.nft").success();
    export.compose(&["up", "--exit-code-from", "agent"]).failure().stderr_has("unhealthy");
    user.sh("test ! -e made").success();
}

#[test]
fn the_runner_and_plain_compose_start_the_same_containers() {
    let user = User::new();
    user.write(".env", "hidden");
    user.settings(json!({
        "container": {"enabledAgents": [], "memoryLimit": "1g", "cpuLimit": 1.5},
        "network": {"subnetPool": own_pool(233)},
        "files": {"exclude": [".env"]},
    }));
    // As the kernel has them, less the numbers of the subnet. An export also has its deliveries in a file, and its
    // agent is the container's own command, with a terminal and an init.
    let look = r#"
        grep -E '^(Cap|NoNewPrivs|Seccomp:|Uid)' /proc/1/status; cat /proc/1/limits /proc/sys/net/ipv4/ip_forward
        cut -d' ' -f2-4 /proc/1/mounts | grep -v -e ^/store -e ^/opt/hole-export -e ^/dev/console -e /docker-init | sed -E 's/,(lower|upper|work)dir=[^,]*//g' | sort
        cd /sys/fs/cgroup; cat memory.max memory.swap.max cpu.max pids.max memory/memory.*limit_in_bytes cpu/cpu.cfs_* pids/pids.max 2>/dev/null
        grep -o '10[.]233[.][0-9.]*' /proc/net/fib_trie /etc/resolv.conf | sed -E 's/233[.][0-9]+//' | sort; ls /sys/class/net /dev | grep -vx console"#;
    let describe =
        |container: &str| user.engine().run(&["exec", "--user=0", container, "sh", "-c", look]).success().stdout;
    let roles = ["agent", "gateway", "netlock", "view"];
    let sandbox = user.sandbox("");
    let by_runner = roles.map(|role| describe(&user.engine().container(role)));
    assert_eq!(user.engine().containers().len(), roles.len());
    sandbox.finish().success();

    user.hole("export shell --out ../export -- sleep 600").success();
    user.sh("ln -s ../export export").success();
    let export = Exported(&user);
    export.compose(&["up", "--detach"]).success();
    assert_eq!(export.compose(&["ps", "--quiet"]).success().lines().len(), roles.len());
    for (role, by_runner) in roles.into_iter().zip(by_runner) {
        let by_compose = describe(export.compose(&["ps", "--quiet", role]).success().stdout.trim());
        assert!(
            by_runner.contains("CapBnd")
                && (by_runner.contains("10..") || role == "view")
                && by_runner.contains("/opt/hole-guard")
        );
        assert_eq!(by_runner.lines().collect::<Vec<_>>(), by_compose.lines().collect::<Vec<_>>(), "{role}");
    }
}

#[test]
fn compose_accepts_every_golden() {
    let user = User::new();
    user.copy_in("golden", ".");
    let goldens: Vec<_> =
        fs::read_dir(repository().join("golden")).unwrap().map(|it| it.unwrap().file_name()).collect();
    assert!(goldens.len() >= 12);
    let variables = ["AGENT", "GATEWAY", "SIDECAR", "CACHE"].map(|image| (format!("HOLE_IMAGE_{image}"), "image"));
    for name in goldens {
        let config = user.engine().command(&["compose", "config"]).current_dir(user.path(name)).envs(variables.clone());
        let config = config.envs([("HOLE_SANDBOX_NET", "10.222.0"), ("HOLE_EGRESS_NET", "10.222.1")]).run();
        config.success().stdout_has("network_mode: service:netlock").lacks("is not set");
    }
}

#[test]
fn an_export_starts_its_docker_sidecar_and_publishes_its_ports() {
    let (user, world) = (User::new(), World::new());
    let port = world.port();
    user.settings(json!({
        "container": {"enabledAgents": [], "docker": true},
        "network": {"ports": [format!("{port}:8000")], "subnetPool": own_pool(232)},
    }));
    user.hole("export shell --trust-project --out export").success();
    let export = Exported(&user);
    export.compose(&["up", "--detach"]).success();
    let enter = ["exec", "-T", "--user", &user.uid.to_string(), "agent", "/opt/hole/enter"].map(String::from);
    let run =
        |script: &str| export.compose(&[&enter.each_ref().map(String::as_str)[..], &["bash", "-c", script]].concat());
    // The agent's own start may still be under way, but the daemon was ready before it.
    eventually("the agent has its environment", || run("true"), Output::succeeded);
    run("docker info").success().stdout_has("rootless");
    run(r#"setsid perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 5);
        while ($c = $s->accept) { <$c>; print $c "HTTP/1.0 200 OK\r\n\r\nserved"; shutdown $c, 1; 1 while <$c> }' &>/dev/null &"#).success();
    eventually(
        "the port answers",
        || user.sh(&format!("curl -fsS http://127.0.0.1:{port}/")),
        |seen| seen.stdout == "served",
    );
}
