use hole_compiler::starter::Starter;

use super::texts;
use crate::support::{bundle, config};

#[test]
fn an_empty_project_gets_settings_that_ask_for_nothing() {
    assert_eq!(bundle(&Starter::default().render()).digest(), bundle("{}").digest());
}

#[test]
fn hosts_come_from_lock_files_and_tokens_go_only_where_the_user_s_tools_say() {
    let mut starter = Starter::default();
    starter.secret_files = vec![".env".into()];
    starter.variables = ["GITHUB_TOKEN", "NPM_TOKEN", "OTHER_TOKEN"].map(String::from).into();
    let npm = r#""resolved": "https://me:canary@lock.example/a.tgz",
                 "funding": { "url": "https://funding.example" }, "resolved": "file:../b""#;
    starter.read_project_file("web\n\"x\"/package-lock.json", npm);
    starter.read_project_file("uv.lock", "sdist = { url = \"https://files.example:8443/a.tar.gz\", size = 1 }");
    starter.read_project_file(
        "Cargo.lock",
        "source = \"git+ssh://git@git.example/a#1\"\nsource = \"registry+https://name.example\"",
    );
    let (ecosystem, npm_itself) = starter.personal_sources()[0];
    starter.read_personal_source(ecosystem, npm_itself, "https://mirror.example/npm/\n");

    let text = starter.render();
    let config = config(&text);
    let hosts =
        ["api.github.com", "files.example:8443", "git.example:22", "github.com", "lock.example", "mirror.example"];
    assert_eq!(texts(&config.network.allow), hosts);
    assert_eq!(texts(config.secrets.keys()), ["GITHUB_TOKEN", "NPM_TOKEN"]);
    assert_eq!(texts(&config.secrets["NPM_TOKEN"].hosts), ["mirror.example"]);
    assert_eq!(texts(&config.files.exclude), [".env"]);
    assert!(text.contains("// uv.lock") && !text.contains("canary"), "{text}");
    bundle(&text);
}
