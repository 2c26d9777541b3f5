//! What the view makes of each path in the project `/app`.

use std::path::Path;

use hole_compiler::bind::files::Disk;
use hole_compiler::view::{Guard, Name, Rules, Verdicts, known};

use super::disk::Tables;
use super::survey::survey;

struct Project {
    tables: Tables,
    rules: Rules,
    ignores_case: bool,
}

impl Project {
    fn new(files: &str, disk: &[&str]) -> Self {
        let tables = Tables::of(disk);
        let rules = Rules::new(&survey(&format!(r#"{{"files": {{{files}}}}}"#), &tables).unwrap().policy()).unwrap();
        Self { tables, rules, ignores_case: false }
    }

    fn verdicts(&self, path: &str) -> Verdicts {
        let has_head = |folder: &Path| self.tables.is_file(&folder.join("HEAD"));
        let (mut folder, ignores_case) = (Path::new("/app").to_owned(), || self.ignores_case);
        let mut place = self.rules.place(&folder, &has_head);
        let (above, name) = path.rsplit_once('/').unwrap_or(("", path));
        for name in Path::new(above) {
            place = self.rules.enter(&place, &Name::new(name, &ignores_case), &|| has_head(&folder));
            folder.push(name);
        }
        self.rules.judge(&place, &Name::new(name.as_ref(), &ignores_case), &|| has_head(&folder))
    }

    /// Each word is a file, a `FOLDER/` or a `LINK@`.
    #[track_caller]
    fn assert(&self, wanted: &str, paths: &str) {
        for path in paths.split_whitespace() {
            let verdicts = self.verdicts(path.trim_end_matches(['/', '@']));
            let guard = match path.chars().last() {
                Some('/') => verdicts.folder,
                Some('@') => verdicts.link,
                _ => verdicts.file,
            };
            let found = match guard {
                Guard::Open => "open",
                Guard::Held(_) => "held",
                Guard::Protected => "protected",
                Guard::Hidden => "hidden",
            };
            assert_eq!(found, wanted, "{path}");
        }
    }
}

#[test]
fn whatever_tells_the_hosts_git_what_to_run_is_held_wherever_a_repository_may_come_to_be() {
    let project = Project::new("", &["bare/HEAD = ref: refs/heads/main"]);
    project.assert(
        "held",
        ".git .git@ .git/config .git/config.worktree .git/commondir .git/hooks@ .git/hooks/pre-push .git/hooks/lib/a
         .git/modules@ .git/modules/a/b/config .git/modules/logs/config .git/modules/a/objects/hooks/update
         .git/worktrees/w/gitdir .git/worktrees/w/rebase-merge/git-rebase-todo .git/rebase-merge/git-rebase-todo
         .git/objects/info/alternates .git/objects@ .git/remotes/origin node_modules/a/.git/config .hole/a/.git/config
         src/HEAD bare/HEAD bare/config bare/hooks/update .git/refs/a/.git/config .git/x/HEAD
         .git/objects/HEAD .git/objects/x/HEAD .git/refs/x/config .git/logs/commondir bare/modules/m/HEAD bare/refs/x/HEAD",
    );
    project.assert(
        "open",
        ".git/ .git/HEAD .git/index .git/config.lock .git/hooks/ .git/hooks/update.sample .git/objects/ab/cd .git/logs/HEAD
         .git/refs/remotes/origin/HEAD .git/refs/heads/hooks/fix .git/modules/a/refs/heads/hooks/fix .git/modules/a/HEAD
         .git/rebase-merge/done src/config src/hooks/use.ts",
    );
}

#[test]
fn what_a_repositorys_settings_and_links_lead_to_is_held_though_it_is_not_there_yet() {
    let cases: &[(&[&str], &str)] = &[
        (&[".git/config = core.hookspath=tools/ci"], "tools@ tools/ci/pre-push"),
        (&[".git/config = include.path=../a", "a = include.path=b", "b = include.path=a"], "a b"),
        (&[".git/hooks/pre-commit -> ../../bin/lint", "bin -> scripts", "scripts/"], "bin@ scripts/lint"),
        (&[".envrc -> env/shell", ".vscode/tasks.json -> ../tasks"], "env/shell tasks"),
    ];
    for (disk, paths) in cases {
        Project::new("", disk).assert("held", paths);
        Project::new("", &[]).assert("open", paths);
    }
}

#[test]
fn the_users_patterns_win_and_a_link_leads_round_none() {
    let files = r#""exclude": ["**/.env", "config/key", "data/**"], "protect": ["ci/*.yml", ".npmrc"], "hold": ["deploy"],
        "unprotect": [".mcp.json", "fixtures", "deploy", ".git/hooks/**"]"#;
    let project = Project::new(files, &["api/.env -> ../shared/real", "shared/real"]);
    project.assert("hidden", ".env a/.env/ node_modules/.env data/ config/key shared/real .env~ .env.swp a/..env.swo #.env# .env.tmp.81 config/key.bak");
    project.assert("protected", "ci/new.yml .npmrc");
    project.assert("held", "config@ data@ ci@ shared@ .claude@ .hole@ deploy/run .envrc a/.vscode/ a/.vscode/x a/.hole/settings.json .git/config");
    project.assert("open", "config/ ci/note a@ .env.example .envy .env.template .mcp.json fixtures/.git/config .git/hooks/update .hole/setup.sh node_modules/a/.npmrc");
}

#[test]
fn names_are_compared_as_their_folder_does() {
    let mut project = Project::new(
        r#""exclude": [".env", "build", "caf\u00e9"], "protect": ["Makefile"]"#,
        &["key -> real", ".envrc -> Shell"],
    );
    let (hidden, held) = (".ENV .Env. .ENV~ BUILD/", ".GIT/config .git/CONFIG .git/Hooks/update .ENVRC shell a/head");
    project.assert("open", &format!("{hidden} {held} makefile"));
    project.assert("hidden", "cafe\u{301}");
    project.ignores_case = true;
    project.assert("hidden", &format!("{hidden} CAFE\u{301} .e\u{200c}nv"));
    project.assert("held", &format!("{held} .git/hoo\u{212a}\u{17f}/update"));
    project.assert("protected", "makefile");
}

#[test]
fn only_what_git_ignores_and_tracks_nothing_in_is_not_saved() {
    let project = Project::new("", &["target/", "lib/target/tracked", "venv/", "lib/venv/"]);
    let is_saved = |folder: &str| project.rules.place(&Path::new("/app").join(folder), &|_| false).is_saved();
    assert!(["src", "lib/target", "lib/venv", "node_modules", ".git/refs/heads/target"].into_iter().all(is_saved));
    assert!(!["target", "target/debug", "new/target", "venv"].into_iter().any(is_saved));
}

#[test]
fn a_made_up_name_is_told_from_one_that_a_person_chose() {
    assert!(
        ["sedAb12Cd", ".goutputstream-X1Y2Z3", "tmpk3j2h1g0", "a.123456789", "x.tmp"]
            .into_iter()
            .all(known::looks_temporary)
    );
    assert!(!["main.rs", "tmpl.html", ".gitignore", "README", "v2.config"].into_iter().any(known::looks_temporary));
}
