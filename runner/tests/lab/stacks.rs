//! The built-in stacks whose packages the lab can have, all in one image.

use serde_json::json;

use crate::support::{User, World};

const FILES: [(&str, &str); 9] = [
    ("node/main.ts", "const word: string = 'node'\nconsole.log(word)\n"),
    ("node/eslint.config.js", "module.exports = [{ rules: { 'no-unused-vars': 'error' } }]\nconst unused = 1\n"),
    ("python/main.py", "import pickle\n\nword: int = 'python'\nprint(word)\n"),
    ("rust/Cargo.toml", "[package]\nname = 'hello'\nedition = '2021'\n"),
    ("rust/src/main.rs", "fn main() { if \"a\".len() == 0 {} println!(\"rust\") }\n"),
    ("go/go.mod", "module hello\n\ngo 1.22\n"),
    ("go/main.go", "package main\nfunc unused() {}\nfunc main() { println(\"go\") }\n"),
    (
        "dotnet/hello.csproj",
        "<Project Sdk='Microsoft.NET.Sdk'><PropertyGroup><OutputType>Exe</OutputType>
         <TargetFramework>net10.0</TargetFramework><UseAppHost>false</UseAppHost>
         <NuGetAudit>false</NuGetAudit></PropertyGroup></Project>",
    ),
    ("dotnet/Program.cs", "System.Console.WriteLine(  \"dotnet\");\n"),
];

#[test]
fn each_stack_runs_a_program_and_its_linters_find_its_faults() {
    let (user, world) = (User::new(), World::new());
    let tools = world.server(&["tools"]);
    std::fs::write(world.dir.join("greet"), "#!/bin/sh\necho \"chosen by $CHOSEN_BY\"\n").unwrap();
    let mut server =
        world.command("/usr/bin/python3").args(["-m", "http.server", "--bind", &tools.address, "80"]).spawn();
    tools.wait_for_port(80, &mut server);
    let tool = format!("'http:greet' = {{ version = '1.0.0', url = 'http://{}/greet' }}", tools.name);
    user.write("mise.toml", format!("[tools]\n{tool}\n[env]\nCHOSEN_BY = 'the tool file'\n"));
    for (path, text) in FILES {
        user.write(path, text);
    }
    user.settings(json!({"container": {"stacks": ["node", "python", "rust", "go", "dotnet", "mise"]}, "network": {"allow": [tools.name]}}));
    let sandbox = user.sandbox("");
    let run = |stack: &str, script: &str| sandbox.sh(&format!("cd {stack} && {{ {script}; }} 2>&1"));

    run("node", "tsc main.ts && node main.js").success().stdout_is("node");
    run("node", "npm -v && pnpm -v && yarn -v").success();
    run("node", "eslint eslint.config.js").failure().stdout_has("no-unused-vars");
    run("node", "prettier main.ts").success().stdout_has("\"node\";");

    run("python", "uv venv --quiet && .venv/bin/python main.py && python -m pip -V")
        .success()
        .stdout_has("python\npip ");
    run("python", "ruff check main.py").failure().stdout_has("F401");
    run("python", "mypy main.py").failure().stdout_has("Incompatible types");
    run("python", "bandit main.py").failure().stdout_has("B403");

    run("rust", "cargo run --quiet").success().stdout_is("rust");
    run("rust", "cargo clippy -- -D warnings").failure().stdout_has("clippy::");
    run("rust", "cargo fmt --check").failure().stdout_has("Diff in");

    run("go", "go run . && go vet && gofmt -l .").success().stdout_is("go\nmain.go");
    run("go", "golangci-lint run").failure().stdout_has("is unused");

    run("dotnet", "dotnet run --disable-build-servers").success().stdout_has("dotnet");
    run("dotnet", "dotnet format whitespace --folder --verify-no-changes").failure().stdout_has("WHITESPACE");

    run(".", "greet").success().stdout_is("chosen by the tool file");
}
