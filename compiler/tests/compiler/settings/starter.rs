use std::collections::BTreeSet;
use std::path::Path;

use hole_compiler::starter::{SecretFile, Starter, Tool};

use super::texts;
use crate::support::{bundle, config};

#[test]
fn an_empty_project_gets_settings_that_ask_for_nothing() {
    assert_eq!(bundle(&Starter::default().render()).digest(), bundle("{}").digest());
}

#[test]
fn hosts_come_from_lock_files_and_tokens_go_only_where_the_user_s_tools_say() {
    let mut starter = Starter::default();
    starter.secret_files = vec![SecretFile { pattern: ".env", path: ".env".into(), is_committed: false }];
    starter.variables = ["GITHUB_TOKEN", "NPM_TOKEN", "OTHER_TOKEN"].map(|name| (name.into(), "canary".into())).into();
    let npm = r#""resolved": "https://me:canary@lock.example/a.tgz", "funding": { "url": "https://funding.example" },
                 "resolved": "file:../b""#;
    starter.read_project_file("web\n\"x\"/package-lock.json", npm);
    starter.read_project_file("uv.lock", "sdist = { url = \"https://files.example:8443/a.tar.gz\", size = 1 }");
    starter.read_project_file(
        "Cargo.lock",
        "source = \"git+ssh://git@git.example/a#1\"\nsource = \"registry+https://name.example\"",
    );
    starter.read_project_file(".npmrc", "//evil.example/:_authToken=${NPM_TOKEN}");
    starter.read_personal_source(&starter.personal_sources()[0], "https://mirror.example/npm/\n");
    starter.read_configuration(Tool::Npm, Some("//scoped.example/:_authToken=${NPM_TOKEN}".into()));

    let text = starter.render();
    let config = config(&text);
    let hosts = [
        "api.github.com",
        "files.example:8443",
        "git.example:22",
        "github.com",
        "lock.example",
        "mirror.example",
        "scoped.example",
    ];
    assert_eq!(texts(&config.network.allow), hosts);
    assert_eq!(texts(config.secrets.keys()), ["GITHUB_TOKEN", "NPM_TOKEN"]);
    assert_eq!(texts(&config.secrets["NPM_TOKEN"].hosts), ["scoped.example"]);
    assert_eq!(texts(&config.files.exclude), [".env"]);
    assert!(text.contains("// uv.lock") && !text.contains("canary"), "{text}");
    bundle(&text);
}

/// `variables` are `NAME` or `NAME=VALUE`. Gives each secret as `NAME>HOST,HOST`, and the notes.
fn proposed(variables: &str, tool: Tool, text: &str) -> (String, String) {
    let mut starter = Starter::default();
    let variables = variables.split(' ').map(|word| word.split_once('=').unwrap_or((word, "canary")));
    starter.variables = variables.map(|(name, value)| (name.into(), value.into())).collect();
    starter.read_project_file("package.json", "{}");
    starter.read_configuration(tool, Some(text.into()));
    let (settings, notes) = (starter.render(), starter.notes().join("\n"));
    assert!(!settings.contains("canary") && !notes.contains("canary"), "{settings}{notes}");
    bundle(&settings);
    let secrets = config(&settings).secrets.into_iter();
    (texts(secrets.map(|(name, secret)| format!("{name}>{}", texts(&secret.hosts).join(",")))).join(" "), notes)
}

#[test]
fn a_token_goes_only_to_the_host_that_the_user_s_configuration_gives_it() {
    use Tool::{Gh, Glab, Npm, Yarn};
    let scoped = "registry=https://public.example/\n@a:registry=https://a.example/npm/\r\n\
                  ; //old.example/:_authToken=${NPM_TOKEN}\n//a.example/npm/:_authToken = \"${NPM_TOKEN?}\" # ours";
    let yarn = "npmRegistryServer: https://public.example\n\
                npmScopes: {a: {npmRegistryServer: 'https://a.example', npmAuthToken: '${NPM_TOKEN:-}'}}\n\
                npmRegistries: {//b.example/x: {npmAuthToken: '${B}', npmAlwaysAuth: true}}";
    let glab = "host: gitlab.com\nhosts:\n  gitlab.com:\n    token:\n  lab.example:\n    token: !!null canary\n";
    let public = "GH_TOKEN>api.github.com,github.com";
    for (variables, tool, text, secrets) in [
        ("NPM_TOKEN NODE_AUTH_TOKEN", Npm, scoped, "NPM_TOKEN>a.example"),
        ("NPM_TOKEN", Npm, "registry=https://public.example/\n//a.example/:_authToken=canary", ""),
        ("NODE_AUTH_TOKEN", Npm, "//a.example:443/:_authToken=${NODE_AUTH_TOKEN}", "NODE_AUTH_TOKEN>a.example"),
        ("NPM_TOKEN", Npm, "//10.0.0.5/:_authToken=${NPM_TOKEN}", ""),
        ("A", Npm, "registry=https://a.example\n_authToken=${A}", "A>a.example"),
        ("NPM_TOKEN B", Yarn, yarn, "B>b.example NPM_TOKEN>a.example"),
        ("GITHUB_TOKEN", Npm, "//a.example/:_authToken=${GITHUB_TOKEN}", "GITHUB_TOKEN>a.example"),
        ("GITLAB_TOKEN", Npm, "//a.example:8443/:_authToken=${GITLAB_TOKEN}", ""),
        ("GH_TOKEN GITHUB_TOKEN", Gh, "", public),
        ("GH_TOKEN GH_HOST=GitHub.com", Gh, "hub.example: {user: me}", public),
        ("GH_TOKEN GITHUB_TOKEN GH_HOST=hub.example", Gh, "", ""),
        ("GH_TOKEN GH_HOST=a.ghe.com", Gh, "", "GH_TOKEN>a.ghe.com,api.a.ghe.com"),
        ("GH_TOKEN GH_ENTERPRISE_TOKEN", Gh, "hub.example: {oauth_token: canary}", "GH_ENTERPRISE_TOKEN>hub.example"),
        ("GH_TOKEN", Gh, "github.com: {user: me}\nhub.example: {user: me}", public),
        ("GH_TOKEN", Gh, "github.com: {user: me}\na.ghe.com: {user: me}", ""),
        ("GH_TOKEN", Gh, "hub.example: [", ""),
        ("GITLAB_TOKEN", Glab, "host: gitlab.com\nhosts: {gitlab.com: {token: }}", "GITLAB_TOKEN>gitlab.com"),
        ("GITLAB_TOKEN GITLAB_HOST=lab.example", Glab, "", "GITLAB_TOKEN>lab.example"),
        ("GITLAB_TOKEN GITLAB_URI=https://me:canary@lab.example/x", Glab, "", "GITLAB_TOKEN>lab.example"),
        ("GITLAB_TOKEN GITLAB_HOST=lab.example:8443", Glab, "", ""),
        ("GITLAB_TOKEN", Glab, "host: lab.example", "GITLAB_TOKEN>lab.example"),
        ("GITLAB_TOKEN", Glab, glab, "GITLAB_TOKEN>lab.example"),
        ("GITLAB_TOKEN", Glab, &glab.replacen("token:", "user: me", 1), ""),
    ] {
        let (found, notes) = proposed(variables, tool, text);
        assert_eq!(found, secrets, "{variables} with {text}");
        assert!(!found.is_empty() || notes.contains("is not in `secrets`"), "{variables} with {text}");
    }
    let (found, notes) = proposed("NPM_TOKEN", Npm, "//a.example:4873/:_authToken=${NPM_TOKEN}");
    assert!(found.is_empty() && notes.contains("a.example:4873") && notes.contains("port 443"), "{notes}");

    let variables = [("npm_config_userconfig".into(), "~/work.npmrc".into())].into();
    assert_eq!(Npm.files(Path::new("/home/ada"), &variables), [Path::new("/home/ada/work.npmrc")]);
}

#[test]
fn no_part_of_a_credential_in_an_address_is_taken_for_a_host() {
    for (address, hosts) in [
        ("https://canary,x@a.example/", "a.example"),
        ("https://canary:12(3@a.example/", "a.example"),
        ("https://canary#x@y@a.example:8443/", "a.example:8443"),
        ("https://me:${PASSWORD}@a.example/?key=canary", "a.example"),
        ("https://canary/x+y@a.example/", ""),
        ("https://can.ary:12/34@a.example/", ""),
        ("https://nexus:8081/@scope/a", "nexus:8081"),
        ("git+https://a.example/b/c@v1", "a.example"),
        ("'https://a.example,https://canary@b.example|direct'", "a.example b.example"),
    ] {
        let mut starter = Starter::default();
        starter.read_project_file("requirements.txt", address);
        assert_eq!(texts(config(&starter.render()).network.allow).join(" "), hosts, "{address}");
    }
}

/// The stacks, the hosts and the variables for a project's files and for the user's own, each named by its place.
fn needs(project: &[(&str, &str)], own: &[(&str, &str)]) -> (String, Starter) {
    let mut starter = Starter::default();
    project.iter().for_each(|(path, text)| starter.read_project_file(path, text));
    for source in starter.personal_sources() {
        let texts = own.iter().filter(|(place, _)| source.to_string() == *place);
        texts.for_each(|(_, text)| starter.read_personal_source(&source, text));
    }
    let settings = starter.render();
    assert!(!settings.contains("canary"), "{settings}");
    bundle(&settings);
    let config = config(&settings);
    let variables = config.environment.iter().map(|(name, value)| format!("{name}={}", value.value));
    let lists = [texts(&config.container.stacks), texts(&config.network.allow), variables.collect()];
    (lists.map(|it| it.join(" ")).join(" | "), starter)
}

#[test]
fn each_kind_of_project_gets_its_stacks_its_hosts_and_the_way_to_the_user_s_mirror() {
    let (npm, pip) =
        (("your npm", "https://n.example/\n"), ("your pip", "own: https://o.example\nused: https://u.example"));
    let pom = "<url>https://home.example</url><repositories><repository><url>https://r.example/m</url></repository>
        <!-- <url>https://old.example</url> --></repositories>
        <distributionManagement><repository><url>https://up.example</url></repository></distributionManagement>";
    let mirror = "~/settings.xml\n<mirror><mirrorOf>other</mirrorOf><url>https://x.example</url></mirror>
        <mirror>\n<url>https://m.example/all</url>\n<mirrorOf>*</mirrorOf></mirror><password>canary</password>";
    let gradle = "plugins { java }\nrepositories {\n mavenCentral()\n // maven(\"https://old.example\")
        maven { url = uri(\"https://r.example/m\"); credentials { } }\n}
        publishing { repositories { maven { url 'https://up.example' } } }\nval home = \"https://home.example\"";
    let pyproject =
        "[project.urls]\nurl = 'https://home.example'\n[[tool.poetry.source]]\nname = 'a'\nurl = 'https://s.example'";
    let cargo = "~/config.toml\n[source.crates-io]\nreplace-with = 'a-b'\n[registries.a-b]\nindex = 'sparse+https://i.example/'\ntoken = 'canary'";
    let wrapper = ("gradle/wrapper/gradle-wrapper.properties", r"distributionUrl=https\://w.example/g.zip");
    type Files<'a> = &'a [(&'a str, &'a str)];
    let cases: &[(Files, Files, &str)] = &[
        (&[("pnpm-lock.yaml", "")], &[npm], "node | n.example | PNPM_CONFIG_REGISTRY=https://n.example/"),
        (&[("pnpm-lock.yaml", ""), (".npmrc", "registry=https://p.example")], &[npm], "node | n.example p.example | "),
        (
            &[("yarn.lock", "__metadata:")],
            &[npm],
            "node | n.example | COREPACK_NPM_REGISTRY=https://n.example YARN_NPM_REGISTRY_SERVER=https://n.example",
        ),
        (&[("requirements/dev.txt", "six  # https://home.example")], &[pip], "python | u.example | "),
        (&[("poetry.lock", "")], &[pip], "poetry python | o.example u.example | "),
        (&[("pyproject.toml", pyproject)], &[pip], "poetry python | s.example u.example | "),
        (
            &[("pyproject.toml", "build-backend = 'poetry.core.masonry.api'")],
            &[pip],
            "poetry python | o.example u.example | ",
        ),
        (
            &[("pyproject.toml", &format!("{pyproject}\n[[tool.poetry.source]]\nname = 'PyPI'"))],
            &[pip],
            "poetry python | o.example s.example u.example | ",
        ),
        (&[("pyproject.toml", "[tool.uv]")], &[pip], "python | o.example u.example | "),
        (
            &[("uv.toml", "")],
            &[pip, ("$UV_DEFAULT_INDEX", "https://v.example")],
            "python | u.example v.example | UV_DEFAULT_INDEX=https://v.example",
        ),
        (
            &[("uv.toml", ""), ("uv.lock", "registry = \"https://l.example\"")],
            &[pip],
            "python | l.example u.example | ",
        ),
        (
            &[("package-lock.json", r#""resolved": "git+ssh://git@github.com/a/b.git#1""#)],
            &[(
                "your npm",
                "; \"global\" config from /etc/npmrc\nregistry = \"https://g.example/\"\n; registry = \"https://old.example\"",
            )],
            "node | codeload.github.com g.example github.com:22 | NPM_CONFIG_REGISTRY=https://g.example/",
        ),
        (&[("gradle/sources.gradle", gradle)], &[], "gradle | r.example repo.maven.apache.org | "),
        (
            &[("Cargo.toml", "repository = 'https://home.example'")],
            &[("~/.cargo/config.toml", cargo)],
            "mirrors rust | i.example | CARGO_MIRROR=sparse+https://i.example/ CARGO_REGISTRIES_A_B_INDEX=sparse+https://i.example/",
        ),
        (&[("go.mod", "")], &[("$GOSUMDB", "sum.example")], "go | sum.example | GOSUMDB=sum.example"),
        (&[("pom.xml", pom)], &[], "maven | r.example repo.maven.apache.org | "),
        (
            &[("pom.xml", "")],
            &[("~/.m2/settings.xml", mirror)],
            "maven mirrors | m.example x.example | MAVEN_MIRROR=https://m.example/all MAVEN_MIRROR_OF=*",
        ),
        (&[("build.gradle.kts", gradle)], &[], "gradle | r.example repo.maven.apache.org | "),
        (
            &[("settings.gradle", "plugins { id 'a' version '1' }"), wrapper],
            &[],
            "java | plugins-artifacts.gradle.org plugins.gradle.org repo.maven.apache.org w.example | ",
        ),
    ];
    for (project, own, expected) in cases {
        let words = |text: &str| {
            text.split('|').map(|it| it.split(' ').map(str::to_owned).collect()).collect::<Vec<BTreeSet<_>>>()
        };
        assert_eq!(words(&needs(project, own).0), words(expected), "{project:?}");
    }
    for address in
        ["https://me:canary@a.example/", "https://a.example/canary0123456789/simple", "https://a.example/?canary"]
    {
        let (found, starter) = needs(&[("setup.py", "")], &[("$PIP_INDEX_URL", address)]);
        assert_eq!(found, "python | a.example | ");
        assert!(starter.notes().concat().contains("no PIP_INDEX_URL"), "{address}");
    }
    assert!(needs(&[("Cargo.toml", "")], &[]).1.notes().concat().contains("no Cargo of yours"));
}
