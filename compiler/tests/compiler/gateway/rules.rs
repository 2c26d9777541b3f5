//! Denials, request rules and git rules: what they match, how layers combine, and what a change of them means.

use hole_compiler::bundle::Bundle;
use hole_compiler::inputs::Inputs;
use hole_compiler::matcher::git::{Push, check_download};
use hole_compiler::matcher::{BodyCheck, Matcher, Request, is_pull};
use hole_compiler::review::diff::Diff;
use hole_compiler::review::explain::explain_request;
use hole_compiler::settings::{Config, Selection};
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{explained, file, with_network};
use crate::support::{bundle, resolve};

/// As the gateway has it.
fn matcher(bundle: &Bundle) -> Matcher {
    Matcher::parse(file(bundle, "rules.toml")).unwrap()
}

fn judge(matcher: &Matcher, line: &str, headers: &[(&str, &str)]) -> Result<BodyCheck, String> {
    let (method, target) = line.split_once(' ').unwrap();
    let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
    let headers = headers.iter().map(|(name, value)| (*name, value.as_bytes())).collect();
    let request = Request { method, path, query, headers, has_body: false };
    matcher.judge_request(&"a.test".parse().unwrap(), &request).map_err(|it| format!("{:?}", it.reason))
}

fn assert_judged(matcher: &Matcher, expected: &str, lines: &str) {
    for line in lines.split(", ") {
        let judged = judge(matcher, line, &[]).map_or_else(|reason| reason, |_| "passes".into());
        assert_eq!(judged, expected, "{line}");
    }
}

fn git_host(requests: &[&str]) -> Value {
    json!({
        "network": {"allow": ["a.test:22,443"], "requests": {"a.test": requests}},
        "git": {"repositories": {"a.test/acme/app": {"push": ["agent/*"]}, "a.test/acme/docs": {}}},
    })
}

#[test]
fn a_denial_beats_every_allow_and_the_agents() {
    let settings = json!({"network": {
        "allow": ["*.a.test:22,443", "x.evil.a.test", "10.0.0.0/8"],
        "presets": ["github"],
        "hostGatewayDomains": ["host.internal:22,80"],
        "deny": ["*.evil.a.test", "b.a.test:22", "api.anthropic.com", "github.com:22", "10.1.0.0/16", "host.internal:22"],
    }});
    let bundle = bundle(&settings.to_string());
    for closed in ["x.evil.a.test", "b.a.test:22", "api.anthropic.com", "github.com:22", "10.1.2.3", "host.internal:22"]
    {
        let (allowed, why) = explained(&bundle, closed);
        assert!(!allowed && why.contains("network.deny") && why.contains("settings.json:1"), "{why}");
    }
    for open in ["evil.a.test:22", "b.a.test", "b.a.test:443", "github.com:443", "10.2.0.1", "host.internal:80"] {
        assert!(explained(&bundle, open).0, "{open}");
    }
}

#[test]
fn a_path_is_matched_as_a_server_reads_it() {
    let rules =
        ["GET /v1/**", "post /repos/*/issues", "GET /@*%2f*", "* /any/**/end", "GET /f/*.json", "WEBSOCKET /ws"];
    let matcher = matcher(&with_network(json!({"allow": ["a.test"], "requests": {"a.test": rules}})));
    let passing = "GET /v1/, GET /v1/a/b?x=../y, GET /%76%31/a, GET /v1/caf%C3%A9, GET /v1/100%25, POST /repos/a/issues, \
                   GET /@scope%2Fname, PATCH /any/end, GET /any/a/b/end, GET /f/a.b.json, GET /v1/.well-known/a..b";
    assert_judged(&matcher, "passes", passing);
    let unlisted = "GET /v1, GET /v10/a, GET /V1/a, HEAD /v1/a, POST /repos/a/b/issues, POST /repos/a%2fb/issues, \
                    POST /repos/a/issues/, GET /v1%2fa, GET /v1/a%2fb, GET /@a%2fb%2fc, GET /f/secret;.json, \
                    GET /f/secret%3f.json, GET /ws";
    assert_judged(&matcher, "Request", unlisted);
    let ambiguous = "GET /v1/../a, GET /v1/./a, GET /v1/%2e%2e, GET /v1/..;x/a, GET /@a%2f.., GET /v1/..%5ca, GET /v1//a, \
                     GET /v1/%252e, GET /v1/%zz, GET /v1/%c0%ae, GET /v1/%00, GET /v1/%ef%bc%8e, GET /v1/..%20, get /v1/a, \
                     GET /v1/a?x=1&%5Fmethod=PUT, GET /v1/a?.method=PUT, OPTIONS *, WEBSOCKET /ws";
    assert_judged(&matcher, "Ambiguous", ambiguous);
    assert_judged(&matcher, "Method", "TRACE /any/end");
    for header in [
        ("x_http_method_override", "PUT"),
        ("x-original-url", "/"),
        ("upgrade", "tcp"),
        ("transfer-encoding", "gzip, chunked"),
    ] {
        assert_eq!(judge(&matcher, "GET /v1/a", &[header]), Err("Ambiguous".into()));
    }
    let upgrade = [("upgrade", "WebSocket")];
    assert_eq!(
        ["GET /ws", "GET /v1/a", "GET /any/end"].map(|line| judge(&matcher, line, &upgrade).is_ok()),
        [true, false, false]
    );
}

#[test]
fn on_a_git_host_no_request_rule_opens_another_repository() {
    let bundle = bundle(&git_host(&["* /**"]).to_string());
    let matcher = matcher(&bundle);
    let passing = "GET /acme/docs.git/info/refs?service=git-upload-pack, POST /acme/docs/git-upload-pack, \
                   GET /acme/app/info/refs?service=git-receive-pack, PUT /acme/app.git/gitlab-lfs/objects/ab12/5, GET /acme";
    assert_judged(&matcher, "passes", passing);
    let refused = "GET /acme/other/info/refs?service=git-upload-pack, POST /acme/docs.git/git-receive-pack, \
                   POST /acme/app/x/git-receive-pack, POST /acme/app/git-receive-pack/, POST /acme/app/git-receive-pack.json, \
                   POST /acme/other/Git%2dReceive-Pack, POST /acme%2fapp/git-receive-pack, POST /acme/app/git-receive-pack?x, \
                   GET /acme/docs/info/refs?service=git-upload-pack&service=git-receive-pack, POST /acme/app/git-upload-archive, \
                   PUT /acme/docs.git/info/lfs/objects/ab12, POST /acme/other.git/info/lfs/objects/batch";
    assert_judged(&matcher, "Git", refused);
    assert!(matches!(judge(&matcher, "POST /acme/app.git/git%2Dreceive-pack", &[]), Ok(BodyCheck::Push(_))));
    assert!(judge(&matcher, "POST /acme/app.git/git-receive-pack", &[("content-encoding", "gzip")]).is_err());
    assert_eq!(judge(&matcher, "POST /acme/docs.git/info/lfs/objects/batch", &[]), Ok(BodyCheck::Download));
    let batches =
        [r#""download""#, r#""upload""#, r#""download","Operation":"upload""#, r#""download","operation":"upload""#];
    let passes = batches.map(|it| check_download(format!(r#"{{"operation":{it},"objects":[]}}"#).as_bytes()).is_ok());
    assert_eq!(passes, [true, false, false, false]);
    assert!(!explained(&bundle, "a.test:22").0 && explained(&bundle, "a.test:443").0);

    let github =
        self::bundle(r#"{"network": {"presets": ["github"]}, "git": {"repositories": {"github.com/a/b": {}}}}"#);
    assert!(!explained(&github, "ssh.github.com:443").0);
    assert!(github.sandbox().warnings.to_string().contains("through api.github.com the agent can"));
}

#[test]
fn every_layer_holds_also_after_a_manifest() {
    let global = git_host(&["GET /v1/**", "GET /v2/**"]);
    let project = json!({
        "network": {"requests": {"a.test": ["* /v1/**", "GET /v3/**"]}},
        "git": {"repositories": {"a.test/acme/docs": {"push": ["*"]}, "a.test/acme/other": {}}},
    });
    let config = resolve(&global.to_string(), &project.to_string(), &Selection::default()).unwrap();
    for config in [Config::from_json(&config.to_json()).unwrap(), config] {
        let bundle = hole_compiler::compile(config, Inputs::default()).unwrap();
        let matcher = matcher(&bundle);
        assert_judged(&matcher, "passes", "GET /v1/a, POST /acme/docs/git-upload-pack");
        assert_judged(&matcher, "Request", "POST /v1/a, GET /v2/a, GET /v3/a");
        assert_judged(&matcher, "Git", "POST /acme/docs/git-receive-pack, POST /acme/other/git-upload-pack");
        let explain = |method, url| explain_request(&bundle.sandbox().egress, method, url).unwrap();
        assert!(explain("get", "https://a.test/v1/a?b").allowed && !explain("GET", "a.test/v1/../v1/a").allowed);
        assert!(explain("POST", "https://a.test/v1/a").to_string().contains("GET /v1/**, GET /v2/**  from "));
    }
}

#[test]
fn loosening_a_rule_is_wider_and_tightening_one_narrower() {
    let requests = |rules: Value| json!({"network": {"requests": {"a.test": rules}}});
    let push = |branches: Value| json!({"git": {"repositories": {"a.test/app": {"push": branches}}}});
    let deny = |entries: Value| json!({"network": {"deny": entries}});
    let secret = |more: &str| {
        serde_json::from_str::<Value>(&format!(r#"{{"secrets": {{"K": {{"hosts": ["a.test"], "header": {more}}}}}}}"#))
            .unwrap()
    };
    let mut with_api = push(json!([]));
    with_api["network"] = requests(json!(["GET /**"]))["network"].clone();
    let tight_and_loose = [
        (requests(json!(["GET /**"])), json!({})),
        (requests(json!([])), requests(json!(["GET /a"]))),
        (requests(json!(["GET /v1/**"])), requests(json!(["* /**"]))),
        (push(json!([])), json!({})),
        (push(json!([])), with_api),
        (push(json!(["agent/x/*"])), push(json!(["agent/*"]))),
        (deny(json!(["a.test"])), deny(json!(["a.test:22"]))),
        (deny(json!(["*.test:22"])), deny(json!(["a.test:22"]))),
        (secret(r#""A""#), secret(r#"["A", "B"]"#)),
        (secret(r#""A""#), secret(r#""A", "query": "key""#)),
        (
            json!({"network": {"requests": {"*.a.test": [], "b.a.test": []}}}),
            json!({"network": {"requests": {"*.a.test": []}}}),
        ),
    ];
    for (tight, loose) in tight_and_loose {
        let (before, after) = (bundle(&tight.to_string()), bundle(&loose.to_string()));
        let (loosened, tightened) = (Diff::between(&before, &after), Diff::between(&after, &before));
        assert!(loosened.widens() && !tightened.widens() && !tightened.is_empty(), "{tight} and {loose}");
    }
    let [of_shell, of_command] = [r#""A""#, r#""A", "from": {"command": ["pass", "k"], "refresh": "90m"}"#]
        .map(|more| bundle(&secret(more).to_string()));
    assert!(Diff::between(&of_shell, &of_command).widens() && Diff::between(&of_command, &of_shell).widens());
}

#[test]
fn the_image_cache_takes_only_pulls() {
    assert!(is_pull("GET", "/v2/") && is_pull("HEAD", "/v2/library/a/blobs/sha256:ab"));
    let others = [
        "/v2/_catalog",
        "/v2/a/tags/list",
        "/v2/a/../b/blobs/c",
        "/v2/blobs/c",
        "/v2/a/blobs/uploads/",
        "/v2/a/blobs/..",
    ];
    assert!(!is_pull("PUT", "/v2/a/manifests/b") && !others.iter().any(|path| is_pull("GET", path)));
}

fn commands(updates: &[(bool, &str)]) -> Vec<u8> {
    let line = |(index, (deletes, name)): (usize, &(bool, &str))| {
        let (new, more) =
            (if *deletes { "0" } else { "b" }, if index == 0 { "\0 report-status side-band-64k" } else { "" });
        let line = format!("{} {} {name}{more}", "a".repeat(40), new.repeat(40));
        format!("{:04x}{line}", line.len() + 4)
    };
    (updates.iter().enumerate().map(line).join("") + "0000PACK").into()
}

/// What git's own reader would take from it, whatever else it holds.
fn as_git_reads(mut body: &[u8]) -> Vec<String> {
    let mut lines = Vec::new();
    while let Some(length @ 4..) = body.get(..4).and_then(|it| usize::from_str_radix(str::from_utf8(it).ok()?, 16).ok())
    {
        let line = String::from_utf8_lossy(&body[4..length]);
        lines.extend(line.trim_end_matches('\n').split('\0').next().map(str::to_owned));
        body = &body[length..];
    }
    lines
}

const REFS: [&str; 6] = [
    "refs/heads/agent/x",
    "refs/heads/agent/y/z",
    "refs/heads/main",
    "refs/tags/agent/x",
    "refs/heads/agent/../main",
    "agent/x",
];
const PIECES: [&str; 22] = [
    "/", "/", "/v1", "a", "admin", ".", "..", "%2e", "%2E", "%2f", "%5c", "\\", ";", "%25", "%", "2e", "%00", "%20",
    "%3b", "%c0%af", "é", "%3f",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(14),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_path_that_passes_lies_below_its_rule_however_it_is_read(pieces in prop::collection::vec(select(&PIECES[..]), 0..8)) {
        static MATCHER: std::sync::LazyLock<Matcher> =
            std::sync::LazyLock::new(|| matcher(&with_network(json!({"requests": {"a.test": ["GET /v1/**"]}}))));
        let path = format!("/v1/{}", pieces.concat());
        if judge(&MATCHER, &format!("GET {path}"), &[]).is_ok() {
            let decoded = |text: &String| Some(percent_decode_str(text).decode_utf8_lossy().into_owned());
            for reading in std::iter::successors(Some(path.clone()), decoded).take(4) {
                let bare = reading.split('/').map(|segment| segment.split(';').next().unwrap().trim()).join("/");
                let url = url::Url::parse(&format!("http://a.test{bare}")).unwrap();
                prop_assert!(url.path().starts_with("/v1/"), "{} is also {}", path, url);
                prop_assert_eq!(url.path().matches('/').count(), path.matches('/').count());
            }
        }
    }

    #[test]
    fn a_push_that_passes_changes_only_its_branches_however_it_is_cut_or_damaged(
        updates in prop::collection::vec((prop::bool::weighted(0.1), prop_oneof![3 => select(&REFS[..2]), 1 => select(&REFS[..])]), 0..4),
        damage in prop::collection::vec((any::<prop::sample::Index>(), select(&b"\0\n 0145af/."[..])), 0..3),
        step in 1..200_usize,
    ) {
        let mut body = commands(&updates);
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut body) = *byte);
        let (mut push, layers) = (Push::default(), [["agent/*".parse().unwrap()].into()]);
        let mut lengths = (0..body.len()).step_by(step).chain([body.len()]);
        let read = lengths.find_map(|length| push.read(&body[..length]).map(|is_whole| is_whole.then_some(())).transpose());
        let passes = matches!(read, Some(Ok(()))) && push.refusals(&layers).is_none();
        if damage.is_empty() {
            prop_assert_eq!(passes, updates.iter().all(|(deletes, name)| !deletes && REFS[..2].contains(name)));
        }
        for line in if passes { as_git_reads(&body) } else { Vec::new() } {
            prop_assert!(line[82..].starts_with("refs/heads/agent/") && line[41..81] != "0".repeat(40), "{}", line);
        }
    }
}
