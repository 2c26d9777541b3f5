//! What hole knows about files by their names.

/// What tools on the host run, or take commands from, without being asked. A folder stands for all in it.
pub const RUN_BY_HOST: &[&str] = &[
    ".hole",
    ".envrc",
    ".config/mise*",
    ".mise",
    ".mise.*toml",
    "mise.*toml",
    "mise/conf.d",
    "mise/config*.toml",
    // Editors.
    ".vscode",
    "*.code-workspace",
    ".zed",
    ".idea/runConfigurations",
    ".idea/tools",
    ".idea/watcherTasks.xml",
    ".run",
    ".devcontainer",
    ".devcontainer.json",
    ".dir-locals.el",
    ".exrc",
    ".nvim.lua",
    // Agents.
    ".claude/settings*.json",
    ".claude/agents",
    ".claude/commands",
    ".claude/hooks",
    ".claude/skills",
    ".mcp.json",
    ".codex",
    ".gemini",
    ".cursor/*.json",
    ".aider.conf.yml",
    ".hermes/plugins",
    ".opencode",
    "opencode.json*",
    ".github/copilot",
    ".github/extensions",
    ".github/hooks",
    ".github/lsp.json",
    ".github/mcp.json",
    // Git, and what its hooks hand over to.
    ".gitmodules",
    ".husky",
    ".pre-commit-config.yaml",
    ".config/lefthook*",
    "lefthook*.json*",
    "lefthook*.toml",
    "lefthook*.y*ml",
    ".lefthook*",
    // Package managers.
    ".cargo/config*",
    ".mvn",
    ".npmrc",
    ".pnpmfile.cjs",
    ".yarnrc",
    ".yarnrc.yml",
    "gradle-wrapper.properties",
];

/// Big folders of built or fetched files. Only the user's own patterns and git's files are looked for in them.
pub const BULK: [&str; 10] =
    ["node_modules", "target", ".venv", "venv", "site-packages", "__pycache__", ".tox", ".gradle", ".next", ".cache"];

/// What editors and patches add to the name of a file's copy.
const ENDINGS: [&str; 15] = [
    ".sb-",
    ".tmp",
    ".temp",
    ".bak",
    ".orig",
    ".rej",
    ".old",
    ".new",
    ".save",
    ".un~",
    ".kate-swp",
    ".crswap",
    ".vsctmp",
    "___jb_tmp___",
    "___jb_old___",
];

/// The names of the files that an editor's copy with this name may be of.
pub fn originals(name: &str) -> impl Iterator<Item = &str> {
    // A number or random letters may follow, as in `.env.tmp.81`.
    let before = |ending: &str| {
        let (stem, rest) = name.rsplit_once(ending)?;
        (rest.is_empty() || ([".tmp", ".temp", ".save", ".sb-"].contains(&ending) && !rest.starts_with('l')))
            .then_some(stem)
    };
    let swap = name.rsplit_once(".sw").filter(|(_, rest)| rest.len() == 1 && *rest != "f").map(|(stem, _)| stem);
    let backup = name.strip_suffix('~').map(|stem| stem.rsplit_once(".~").map_or(stem, |(stem, _)| stem));
    let autosave = name.strip_prefix('#').and_then(|stem| stem.strip_suffix('#'));
    let stems = ENDINGS.into_iter().filter_map(before).chain(swap).chain(backup).chain(autosave);
    // Many put a dot before the name too.
    stems.flat_map(|stem| [stem].into_iter().chain(stem.strip_prefix('.'))).filter(|stem| !stem.is_empty())
}

/// Whether a program may have made up this name, to write a file before it gives it its real one.
pub fn looks_temporary(name: &str) -> bool {
    let last = name.rsplit(['.', '-']).next().unwrap_or(name);
    let is_random = |it: &str| it.len() >= 6 && it.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_marked = name.starts_with('.') || last.bytes().any(|byte| byte.is_ascii_digit());
    ["sed", "XX", "tmp", ".tmp"].iter().any(|start| name.strip_prefix(start).is_some_and(is_random))
        || name.split(['.', '-', '_']).any(|part| matches!(part, "tmp" | "temp"))
        || (is_marked && last.len() + 1 < name.len() && is_random(last))
}

/// Globs for the copies of the files that the glob `name` matches.
pub fn copies(name: &str) -> impl Iterator<Item = String> {
    let endings = ENDINGS.into_iter().chain(["~", ".~*~", ".sw[a-p]", ".tmp.*", ".save.*", ".sb-*"]);
    endings
        .flat_map(move |ending| [format!("{name}{ending}"), format!(".{name}{ending}")])
        .chain([format!("[#]{name}#")])
}
