//! Names, subnets, image tags and moves between bundles.

use hole_compiler::bind::{EngineKind, Identity, Subnets, Transition, User, images, project_name, transition};
use ipnet::Ipv4Net;

use crate::support::bundle;

fn user() -> User {
    User::new("ada.l", 501, 20, "/Users/ada.l")
}

fn nets<const N: usize>(texts: [&str; N]) -> [Ipv4Net; N] {
    texts.map(|text| text.parse().unwrap())
}

#[test]
fn names_are_safe_for_engines_and_differ_between_projects_and_homes() {
    assert_ne!(project_name("/src/my_project"), project_name("/src/myproject"));
    assert_ne!(project_name("/a/app"), project_name("/b/app"));
    assert_ne!(Identity::new("box", "/a/app", "/one").name, Identity::new("box", "/a/app", "/two").name);
    for project in ["/src/a:b $x #1", "/", "/src/Ünï", "/src/---", &format!("/{}", "x-".repeat(200))] {
        let name = Identity::new("box", project, "/home").name;
        assert!(name.len() < 48 && name.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-')), "{name}");
    }
}

#[test]
fn a_host_user_becomes_one_that_linux_accepts() {
    let name = |name, uid| User::new(name, uid, 1, "/home/x/").name;
    assert_eq!(name("ada.l", 501), "ada.l");
    assert_eq!(name("CORP\\ada l", 1_234_567_890), "CORP_ada_l");
    assert_eq!([name("", 1000), name("1234", 1000), name("root", 1000)], ["user1000"; 3]);
    assert_eq!(name("admin", 0), "root");
    assert_eq!(User::new("ada", 1, 1, "/").home, "/home/ada");
}

#[test]
fn subnets_avoid_what_is_taken_but_not_default_routes() {
    let [pool] = nets(["10.222.0.0/21"]);
    let taken = nets(["0.0.0.0/0", "0.0.0.0/1", "10.222.0.0/22", "10.222.5.77/32"]);
    for seed in ["a", "b", "c"] {
        let Subnets { sandbox, egress, .. } = Subnets::allocate(pool, &taken, seed).unwrap();
        assert_eq!([sandbox, egress], nets(["10.222.6.0/24", "10.222.7.0/24"]));
    }
    let refusal = Subnets::allocate(pool, &nets(["10.0.0.0/8"]), "a").unwrap_err().to_string();
    assert!(refusal.contains("10.0.0.0/8 is in use") && refusal.contains("network.subnetPool"), "{refusal}");
}

#[test]
fn an_egress_network_is_shared_only_where_the_engine_keeps_its_containers_apart_and_the_pool_has_room() {
    let [pool, small] = nets(["10.222.0.0/20", "10.222.0.0/21"]);
    assert!(Subnets::may_share(pool, EngineKind::Docker, false, true));
    assert!(!Subnets::may_share(small, EngineKind::Docker, false, true));
    assert!(!Subnets::may_share(pool, EngineKind::Podman, false, true));
    assert!(!Subnets::may_share(pool, EngineKind::Docker, true, true));
    assert!(!Subnets::may_share(pool, EngineKind::Docker, false, false));
}

#[test]
fn an_image_tag_moves_with_its_own_inputs_only() {
    let tags = |settings, user: &User| {
        let images = images(&bundle(settings), user);
        ["agent", "gateway"].map(|folder| images.iter().find(|it| it.folder == folder).unwrap().tag.clone())
    };
    let plain = tags("{}", &user());
    assert_eq!(tags(r#"{"network": {"allow": ["example.com"]}, "environment": {"A": "b"}}"#, &user()), plain);
    for other in [tags(r#"{"dependencies": ["make"]}"#, &user()), tags("{}", &User { uid: 502, ..user() })] {
        assert_ne!(other[0], plain[0]);
        assert_eq!(other[1], plain[1]);
    }
}

#[test]
fn each_change_takes_the_least_that_applies_it() {
    for (settings, expected) in [
        (r#"{"network": {"allow": ["example.com:22"]}}"#, Transition::InPlace),
        (r#"{"environment": {"A": "b"}, "agents": {"claude": {"args": ["-v"]}}}"#, Transition::InPlace),
        (r#"{"files": {"exclude": [".env"]}}"#, Transition::Restart),
        (r#"{"libraries": {"../x": "/x"}}"#, Transition::Restart),
        (r#"{"network": {"ports": ["8080"]}}"#, Transition::InPlace),
        (r#"{"container": {"memoryLimit": "1g"}}"#, Transition::Restart),
        (r#"{"dependencies": ["make"]}"#, Transition::NewSandbox("its image")),
        (r#"{"network": {"subnetPool": "10.99.0.0/16"}}"#, Transition::NewSandbox("its networks")),
    ] {
        assert_eq!(transition(&bundle("{}"), &bundle(settings), &user()), expected, "{settings}");
    }
}
