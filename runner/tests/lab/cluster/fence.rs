//! What root in a sandbox's pod cannot reach.

use serde_json::{Value, json};

use super::{listed, user};
use crate::network::probe::{Case, OPEN, REFUSED, expect, probe, tcp};
use crate::support::{Cluster, World, eventually, eventually_equals};

const LISTEN: &str = "setsid python3 -m http.server 8080 >/tmp/log 2>&1 &";

#[test]
fn the_api_server_the_node_services_and_other_pods_are_out_of_reach_even_without_a_filter() {
    let (user, world) = (user(), World::new());
    let (cluster, site, node) = (user.cluster(), world.site("site"), Cluster::node());
    user.settings(json!({"network": {"allow": [format!("{}:22", site.name), format!("{node}:6443")]}}));
    let (filtered, open) = (user.sandbox("--name filtered"), user.sandbox("--name open -u"));
    let image = cluster.pod("open")["spec"]["containers"][1]["image"].take();
    cluster
        .admin(&format!("run plain --image {image} --port 8080 --expose -- python3 -m http.server 8080"))
        .run()
        .success();
    open.sh(LISTEN).success();
    let field = |words: &str| cluster.admin(&format!("get --output jsonpath={words}")).run().stdout;
    let plain = eventually("it has an address", || field("{.status.podIP} pod plain"), |it| !it.is_empty());
    let (service, other) = (field("{.spec.clusterIP} service plain"), cluster.pod("open")["status"]["podIP"].take());
    let other = other.as_str().unwrap();

    let places = [("10.96.0.1", 443), (&node, 6443), (&node, 10250), ("10.244.0.1", 10250), ("10.96.0.10", 53)];
    let places = places.into_iter().chain([(&*plain, 8080), (&service, 8080)]);
    let closed: Vec<Case> = places.clone().map(|(host, port)| tcp(host, port, REFUSED)).collect();
    let from_plain = |script: &str| cluster.admin("exec plain -- bash -c").arg(script).run();
    let connect = |(host, port)| format!("timeout 1 bash -c ': </dev/tcp/{host}/{port}' || exit 1\n");
    eventually(
        "a plain pod reaches them all",
        || from_plain(&places.clone().map(connect).collect::<String>()),
        |it| it.succeeded(),
    );
    for sandbox in [&filtered, &open] {
        expect(sandbox, &closed);
        expect(sandbox, &[tcp(&site.name, 22, OPEN)]);
    }
    eventually("it listens", || open.sh("curl -fs localhost:8080"), |it| it.succeeded());
    expect(&filtered, &[tcp(other, 8080, REFUSED)]);
    from_plain(&connect((other, 8080))).failure();

    // Root can choose the pod's own interface.
    let past = format!("curl -fsS -m 2 --interface eth0 {}:22/past", site.address);
    filtered.sudo(&past).failure();
    assert!(!site.received("/past"));
    from_plain(&past.replace("-m 2", "-m 60")).success();
    let token = "cat /var/run/secrets/kubernetes.io/serviceaccount/token";
    filtered.sudo(token).failure();
    from_plain(token).success();
    let powers = cluster.exec("filtered", "gateway", "sed -n 's/^CapPrm:\\s*//p' /proc/1/status").success().text();
    let (net_admin, sys_admin) = (1 << 12, 1 << 21);
    assert_eq!(u64::from_str_radix(powers.trim(), 16).unwrap() & (net_admin | sys_admin), net_admin);
}

#[test]
fn no_value_is_stored_in_the_cluster_and_a_dead_gateway_leaves_it_closed() {
    let (mut user, world) = (user(), World::new());
    let (api, value) = (world.site("api"), |what: &str| format!("{what}-value-{}", world.domain));
    user.set_env("TOKEN", value("secret"));
    user.set_env("PLAIN", value("plain"));
    user.settings(json!({
        "network": {"allow": [format!("{}:22,443", api.name)]},
        "secrets": {"TOKEN": {"hosts": [api.name]}},
        "environment": {"PASSED": "$PLAIN"},
    }));
    let cluster = user.cluster();
    let task =
        format!("curl -fsS https://{} -H \"Authorization: $TOKEN\"; echo $PASSED {} >file", api.name, value("prompt"));
    user.apply("--name box --background", &task).success();
    user.hole("wait box").success();
    assert!(api.received(&value("secret")));
    cluster.admin(&format!("create secret generic planted --from-literal=it={}", value("planted"))).run().success();
    assert_eq!(
        ["secret", "plain", "prompt", "planted"].map(|it| Cluster::has_stored(&value(it))),
        [false, false, false, true]
    );

    let attempt = format!("PATIENCE=0.5 {}", probe([format!("tcp/{}/22", api.address).as_str()]));
    cluster.exec("box", "agent", &attempt).stdout_has(" open");
    cluster.exec("box", "gateway", "kill -KILL $(cat /run/gateway/proxy.pid)");
    eventually_equals(|| listed(&user, "box")["health"].take(), "gateway down");
    cluster.exec("box", "agent", &attempt).success().lacks(" open");
    eventually("the user is told", || user.hole("exec box -- true").stderr, |said| said.contains("has no network"));
    user.hole("stop box").success();
    user.apply("--name box", &format!("cat file; getent hosts {}; {attempt}", api.name))
        .stdout_has(&value("plain"))
        .stdout_has(" open");
}

#[test]
fn an_export_runs_without_hole_and_only_behind_its_fence() {
    let (user, world) = (user(), World::new());
    let (cluster, site, other) = (user.cluster(), world.site("site"), world.site("other"));
    user.settings(json!({"network": {"allow": [site.name]}}));
    let script = format!(
        "echo \"$(id -un) in $(pwd): $0 $*\"; curl -fsS {}/passed; curl -fsS {}/refused",
        site.name, other.address
    );
    let export = "export shell --trust-project --target kubernetes --out ../export";
    user.hole(export).failure().stderr_has("--scratch");
    user.hole_command(&format!("{export} --scratch -- bash -c"))
        .args([&script, "yes", "0755", "1_000", "1:30", "$(HOME)"])
        .run()
        .success();
    let manifests = user.read("../export/sandbox.json");
    cluster.admin("apply --dry-run=server --filename -").stdin(manifests.clone()).run().success();

    let run = |manifests: String| -> Value {
        cluster.admin("delete pods --all").run().success();
        cluster.admin("apply --filename -").stdin(manifests).run().success();
        let status = || cluster.admin("get pods --output json").run().json()["items"][0]["status"].clone();
        eventually("a container ends", status, |status| status.to_string().contains("exitCode"))
    };
    let ended = run(manifests.clone()).to_string();
    assert!(
        ended.contains(&format!("{} in {}: yes 0755 1_000 1:30 $(HOME)", user.name, user.project.display())),
        "{ended}"
    );
    assert!(site.received("/passed") && !other.received("/refused"));

    let heard = site.arrivals().len();
    let no_fence = run(manifests.replace(r#""NET_ADMIN""#, r#""CHOWN""#)).to_string();
    assert!(no_fence.contains("the fence cannot be put up"), "{no_fence}");
    let no_hold = run(manifests.replace(r#""NET_RAW""#, r#""AUDIT_WRITE""#)).to_string();
    assert!(no_hold.contains("the fence does not hold") && no_hold.contains("NET_RAW"), "{no_hold}");
    assert_eq!(site.arrivals().len(), heard);
}

#[test]
fn ssh_leads_in_and_a_key_stays_in_a_container_of_its_own() {
    let user = user();
    user.sh("ssh-keygen -qt ed25519 -N '' -f ../key").success();
    user.apply("--name box --ssh-key ../key", "ssh-add -L").success().stdout_has(user.read("../key.pub").trim());
    user.sh("hole ssh-config box >../config; ssh -F ../config hole-box 'echo inside'").success().stdout_is("inside");
    let secret = user.read("../key").lines().nth(4).unwrap().to_owned();
    let search =
        || user.hole_command("exec box -- sudo grep -rlsF -D skip -f - /run /tmp /opt/hole").stdin(&*secret).run();
    search().stdout_is("");
    user.hole_command("exec box -- sh -c 'cat >/tmp/control'").stdin(&*secret).run().success();
    search().stdout_is("/tmp/control");
}
