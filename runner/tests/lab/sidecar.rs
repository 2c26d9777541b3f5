//! Docker in the sandbox, and the image cache.

use serde_json::json;

use crate::support::{Authority, Sandbox, Service, User, World, eventually};

const HUB: &str = "registry-1.docker.io";

/// Makes the nested image `tiny` of a few of the sandbox's own programs.
pub const IMPORT: &str = r#"
programs=$(echo /usr/bin/{bash,cat,head,id,ls,perl,touch,umount})
libraries=$(ldd $programs /usr/lib/*/perl-base/auto/*/*.so | grep -o '\s/[^ ]*' | sort -u)
tar -chP --hard-dereference $programs $libraries /usr/lib/*/perl-base | docker import - tiny"#;

/// Docker pushes the first kind, and Podman the second.
const ACCEPT: &str =
    "Accept: application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.manifest.v1+json";

const COMPOSE: &str = r#"
services:
  web:
    build: .
    ports: ["3307:3306"]
    volumes: [".:/site"]
    command: [perl, /server.pl]
"#;

const SERVER: &str = r#"
use IO::Socket::INET;
$server = IO::Socket::INET->new(LocalPort => 3306, Listen => 5) or die;
open(PAGE, "/site/page.txt") or die;
$page = <PAGE>;
print $client $page and close $client while $client = $server->accept;
"#;

#[test]
fn nested_containers_work_on_the_project_and_get_no_further_than_the_agent() {
    let (user, world) = (User::new(), World::new());
    let (allowed, denied, host) = (world.site("allowed"), world.site("denied"), world.host_service());
    let library = user.write("../library/code.txt", "library code").parent().unwrap().canonicalize().unwrap();
    let shared = user.write("../common.txt", "shared").canonicalize().unwrap();
    let included = user.write("../included.txt", "included").canonicalize().unwrap();
    for (path, text) in [
        (".env", "canary-file"),
        ("secrets/key", "canary-folder"),
        ("page.txt", "from the project\n"),
        ("compose.yaml", COMPOSE),
        ("Dockerfile", "FROM tiny\nCOPY server.pl /\nRUN [\"touch\", \"/built\"]\n"),
        ("server.pl", SERVER),
    ] {
        user.write(path, text);
    }
    user.git_init();
    user.settings(json!({
        "container": {"docker": true},
        "files": {"exclude": [".env", "secrets"], "include": {
            included.to_str().unwrap(): "/data/included.txt",
            shared.to_str().unwrap(): {"path": "/data/shared.txt", "docker": true},
        }},
        "libraries": {library.to_str().unwrap(): "/libs/library"},
        "environment": {"GREETING": "two words"},
        "network": {"allow": [format!("{}:2222", allowed.name)]},
    }));
    let sandbox = user.sandbox("");
    sandbox.sh(IMPORT).success();
    let nested = |options: &str, script: &str| {
        sandbox.sh(&format!("docker run --rm {options} tiny bash -ec {}", shlex::try_quote(script).unwrap()))
    };

    sandbox.sh("docker buildx version && docker compose up --build --detach").success();
    let page = || sandbox.sh("cat </dev/tcp/docker/3307").stdout;
    eventually("the service answers at `docker`", page, |page| page == "from the project\n");

    nested("", "printf %80000000s >/dev/shm/data").success();

    let mounts = r#"--privileged -v "$PWD:/project" -v /libs/library:/library -v /:/sidecar"#;
    nested(mounts, "cat /library/code.txt; touch /project/made").success().stdout_is("library code");
    assert_eq!(user.sh("stat -c %u made").success().stdout.trim(), user.uid.to_string());
    nested("-v /data/shared.txt:/shared", "cat /shared").success().stdout_is("shared");
    let read = "cat /project/page.txt /project/.env /project/secrets/* /sidecar/data/included.txt";
    nested(mounts, &format!("umount /project/.env /project/secrets || true; {read}"))
        .stdout_has("from the project")
        .lacks("canary")
        .stderr_has("included.txt: No such file");
    nested(r#"--mount "type=bind,src=$PWD,dst=/project,bind-recursive=disabled""#, read).failure().lacks("canary");
    nested(mounts, "touch /library/new").failure().stderr_has("Read-only file system");
    nested(mounts, "touch /project/.git/hooks/pre-commit").success();
    user.sh("test ! -e .git/hooks/pre-commit").success();
    let devices = nested(mounts, "ls -lR /dev /sidecar/dev").success();
    assert!(devices.lines().iter().any(|line| line.starts_with('c')), "{devices:?}");
    assert!(!devices.lines().iter().any(|line| line.starts_with('b')), "it has a disk: {devices:?}");

    let echo = |host: &str, port: u16| format!("exec 3<>/dev/tcp/{host}/{port}; echo ping >&3; head -c4 <&3");
    for network in ["", "--network host --privileged"] {
        nested(network, &echo(&allowed.name, 2222)).success().stdout_is("ping");
        for (host, port) in
            [(&allowed.name, 5432), (&denied.name, 2222), (&denied.address, 2222), (&host.address, host.port)]
        {
            nested(network, &echo(host, port)).failure();
        }
    }
    assert!(denied.arrivals().is_empty() && host.arrivals().is_empty());
    assert!(!world.queries().contains(&denied.name));
    for (host, port) in [(&allowed.name, 5432), (&denied.name, 2222), (&host.address, host.port)] {
        user.sh(&echo(host, port)).success().stdout_is("ping");
    }

    let variables = |program: &str| {
        let script = format!("cat /proc/$(pgrep --oldest --exact {program})/environ");
        user.engine().run(&["exec", "--privileged", &user.engine().container("docker"), "sh", "-c", &script]).success()
    };
    variables("dockerd").stdout_has("GREETING=two words\0");
    variables("rootlesskit").lacks("GREETING");

    sandbox.finish().success();
    user.engine().assert_nothing_left();
}

/// Puts a small image in the registry as `library/NAME`, and gives the digest of its layer.
fn publish(user: &User, registry: &Service, name: &str) -> String {
    let image = format!("{}/library/{name}:latest", registry.name);
    user.sh(&format!("echo {name} >../file; tar -C .. -cf ../image.tar file")).success();
    user.engine().run(&["import", user.dir.join("image.tar").to_str().unwrap(), &image]).success();
    let pushed = user.engine().run(&["push", &image]);
    user.engine().run(&["rmi", &image]).success();
    pushed.success();
    let manifest =
        user.sh(&format!("curl -fsS -H '{ACCEPT}' https://{}/v2/library/{name}/manifests/latest", registry.name));
    manifest.success().json()["layers"][0]["digest"].as_str().unwrap().to_owned()
}

fn cache_status(sandbox: &Sandbox, request: &str) -> String {
    sandbox.sh(&format!("curl -s -H '{ACCEPT}' -o /dev/null -w '%{{http_code}}' {request}")).stdout
}

#[test]
fn sandboxes_share_the_image_cache_and_nothing_else() {
    let (user, world) = (User::new(), World::borrowing(&[HUB]));
    let hub = world.registry(&["hub", HUB]);
    let layer = publish(&user, &hub, "small");
    user.settings(json!({"container": {"docker": true}, "network": {"allow": ["docker.io"]}}));
    let engine = user.engine();
    let cache_runs = || engine.running().iter().any(|name| name.starts_with("hole-registry"));

    let first = user.sandbox("");
    first.sh("docker pull small").success();
    // The cache stores a layer beside handing it on.
    let cache = engine.running().into_iter().find(|name| name.starts_with("hole-registry")).unwrap();
    let stored = "/var/lib/docker-registry/docker/registry/v2/repositories/library/small/_layers/sha256";
    let count = || engine.run(&["exec", "--user=docker-registry", &cache, "sh", "-c", &format!("ls {stored}/*/link")]);
    eventually("the layer and the configuration are stored", || count().lines().len(), |count| *count == 2);
    // From here on, only the cache has the layer.
    let hex = layer.trim_start_matches("sha256:");
    let removed = world.command("find").args([".", "-path", &format!("*/{hex}/data"), "-print", "-delete"]).run();
    removed.success().stdout_has(hex);

    let second = user.sandbox("");
    second.sh("docker image inspect small").failure();
    second.sh("docker pull small").success();

    assert_eq!(cache_status(&second, "docker:2374/v2/library/small/manifests/latest"), "200");
    for request in ["docker:2374/v2/_catalog", "-X POST docker:2374/v2/library/small/blobs/uploads/"] {
        assert_eq!(cache_status(&second, request), "403");
    }
    let networks = engine.inspect(&cache)["NetworkSettings"]["Networks"].to_string();
    assert!(engine.networks().iter().all(|network| !networks.contains(network)), "{networks}");
    let ping = |address: &str| format!("curl -fsS -m 20 {address}:2375/_ping");
    let address = first.sh("getent hosts docker | cut -d' ' -f1").success().stdout;
    first.sh(&ping(address.trim())).success();
    second.sh(&ping(address.trim())).failure();

    first.finish().success();
    assert!(cache_runs());
    second.finish().success();
    assert!(!cache_runs());
    assert_eq!(engine.containers(), [cache]);

    let third = user.sandbox("");
    third.sh("docker pull small && docker rmi small").success();
    user.hole("allow --remove docker.io").success();
    third.sh("docker pull small").failure();
}

#[test]
fn a_kept_sandbox_starts_without_a_cache_that_cannot_reach_the_hub_and_keeps_its_images() {
    let (user, world) = (User::new(), World::borrowing(&[HUB]));
    let (other, _unknown) = (world.registry(&["other"]), world.site_with(&[HUB], world.address(), Authority::Private));
    publish(&user, &other, "small");
    let image = format!("{}/library/small", other.name);
    user.settings(json!({"network": {"allow": ["docker.io", other.name]}}));

    user.apply("--with-docker --name kept", &format!("docker pull {image}"))
        .success()
        .stderr_has("starts without the image cache")
        .stderr_has("unknown authority");
    assert!(!user.engine().containers().iter().any(|name| name.starts_with("hole-registry")));

    user.hole("stop kept").success();
    user.apply("--name kept", &format!("docker image inspect {image}")).success();
    user.hole("stop kept --rm").success();
}
