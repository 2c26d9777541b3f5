//! Clusters in which a sandbox cannot start.

use serde_json::json;

use super::user;
use crate::support::{Cluster, eventually};

#[test]
fn each_obstacle_is_named_and_nothing_is_left() {
    let user = user();
    let cluster = user.cluster();
    // Other tests link to the same binary, which makes hole take it for a new one and push again.
    user.sh("cp ../bin/hole ../copy && mv ../copy ../bin/hole").success();
    let start = || user.apply("--name box", "echo started");
    let level = |level: &str| {
        let label =
            format!("label --overwrite namespace {} pod-security.kubernetes.io/enforce={level}", cluster.namespace());
        cluster.admin(&label).run().success()
    };
    level("baseline");
    start().code(125).stderr_has("violates PodSecurity").stderr_has("enforce=privileged");
    user.hole("doctor").code(1).stdout_has("FAILED  admission");
    level("privileged");
    user.hole("doctor").success().stdout_has("a node can pull").stdout_has("the class standard");

    user.global_settings(json!({"kubernetes": {"registry": Cluster::registry(), "nodeSelector": {"disk": "none"}}}));
    let mut waiting = user.hole_command("apply shell --name box --scratch -- true").spawn();
    eventually(
        "it says why it waits",
        || waiting.output().stderr,
        |said| said.contains("didn't match Pod's node affinity"),
    );
    waiting.signal(nix::sys::signal::Signal::SIGINT);
    waiting.wait();
    eventually("the sandbox is gone", || user.hole("list --json").json(), |all| *all == json!([]));

    user.global_settings(json!({"container": {"runtime": "lab"}}));
    start().code(125).stderr_has(r#"RuntimeClass "lab" not found"#);

    // As if the registry had dropped what was pushed.
    user.global_settings("{}");
    user.sh(&format!("sed -i 's/sha256:.*/sha256:{}/' $HOLE_HOME/cluster/pushed/*", "0".repeat(64))).success();
    start().code(125).stderr_has("the node cannot pull the image");
    assert_eq!(cluster.objects(), [json!(null); 0]);
    start().success().stdout_is("started");
    user.hole("stop box --rm").success();

    cluster.admin("delete rolebinding hole").run().success();
    eventually("the right is gone", start, |it| it.stderr.contains("hole doctor --role"));
    user.hole("doctor").code(1).stderr_has("you may not create pods");
}
