//! A method override in the body of a POST.

use hole_compiler::matcher::{BodyCheck, Matcher, Request, check_form};
use itertools::iproduct;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{file, with_network};

const JSON: &str = "content-type: application/json";
const PARTS: &str = "content-type: multipart/form-data; boundary=b";

fn matcher() -> Matcher {
    let bundle = with_network(json!({"allow": ["a.test"], "requests": {"a.test": ["POST /**", "* /any"]}}));
    Matcher::parse(file(&bundle, "rules.toml")).unwrap()
}

/// How many bytes would leave before the request is refused, when the body comes in pieces of this size.
fn refused_at(matcher: &Matcher, path: &str, headers: &str, body: &str, size: usize) -> Option<usize> {
    let headers = headers.lines().filter_map(|it| it.split_once(": ")).map(|(name, value)| (name, value.as_bytes()));
    let request = Request { method: "POST", path, query: None, headers: headers.collect(), has_body: true };
    match matcher.judge_request(&"a.test".parse().unwrap(), &request) {
        Err(_) => Some(0),
        Ok(BodyCheck::Form) => check_form(body.as_bytes()).err().map(|_| 0),
        Ok(BodyCheck::Fields(mut scan)) => {
            body.as_bytes().chunks(size).position(|piece| scan.read(piece).is_err()).map(|index| index * size)
        }
        Ok(_) => None,
    }
}

fn part(head: &str) -> String {
    format!("--b\r\nContent-Disposition: form-data; name=a\r\n\r\nx\r\n--b\r\n{head}\r\n\r\nPUT\r\n--b--\r\n")
}

fn named(name: &str) -> String {
    part(&format!("Content-Disposition: form-data; {name}"))
}

#[test]
fn the_value_of_an_override_never_leaves_however_it_is_spelled() {
    let names = [
        r#"name="_method""#,
        "NAME=_method/x",
        r"name=_method\x",
        r#"name="_me\thod""#,
        r#"name=" .method""#,
        r#"name="[_method]""#,
        r#"name="a"; name='_method'"#,
        "name*=utf-8''%5Fmethod",
        r#"name*0="_me"; name*1="thod""#,
        r#"name="=?utf-8?q?=5Fmethod?=""#,
        "name=\"_me\r\nthod\"",
        "name=\"_me\x1b(Bthod\"",
        "name=_method\n\nPUT\n--b--\n",
    ];
    let bodies = [
        part("Content-ID: _method"),
        part(&format!("X: {}Content-Disposition: form-data; name=a", "x".repeat(5000))),
        named("name=_method").replace("x\r\n--b", "x--b"),
        named("name=_method").replace("x\r\n--b", "x\r\n--b--b"),
        named("name=_method").replace("x\r\n--b", "x\r\n--b\r\n"),
        named("name=_method").replace("x\r\n--b", "x\r\n--b "),
        format!("--b--\r\n{}", named("name=_method")),
    ];
    let texts = [
        r#"{"_method":"PUT"}"#,
        "\u{feff} { \"a\": [{\"b\": \"}]\\\"\\\\\"}], \"\\u005fm\\u0065thod\"\n: \"PUT\" }",
        r#"{/* " */ "_method": "PUT"}"#,
    ];
    let (with_json, in_parts) = (format!("{PARTS}; x=/json"), named("name=_method").replace("--b", "--c"));
    let others = [
        ("content-type: text/plain; x=+JSON", texts[0]),
        (&with_json, texts[0]),
        ("content-type: text/plain\ncontent-type: application/json", texts[0]),
        ("content-type: application/json; charset=utf-16", "PUT"),
        ("content-type: application/json\ncontent-encoding: br", "PUT"),
        ("content-type: text/plain\ncontent_type: application/json", texts[0]),
        ("content-encoding: gzip", "PUT"),
        ("content-type: multipart/mixed", "_method=PUT"),
        ("content-type: multipart/form-data; boundary=b; Boundary=c", &in_parts),
        ("content-type: multipart/form-data; xboundary=c; boundary=b", &in_parts),
        ("content-type: multipart/form-data; boundary=c,b", &in_parts),
        ("", "a=1&[_method]=PUT"),
    ];
    let in_parts = names.map(named).into_iter().chain(bodies).map(|body| (PARTS, body));
    let cases = texts.map(|it| (JSON, it)).into_iter().chain(others).map(|(headers, body)| (headers, body.to_owned()));
    let matcher = matcher();
    for ((headers, body), size) in iproduct!(in_parts.chain(cases), [1, 7, 9999]) {
        let sent = refused_at(&matcher, "/x", headers, &body, size);
        assert!(sent.is_some_and(|sent| sent <= body.find("PUT").unwrap()), "{headers}: {body:?}: {sent:?}");
        assert_eq!(refused_at(&matcher, "/any", headers, &body, size), None, "{headers}: {body:?}");
    }
}

#[test]
fn what_clients_really_send_passes() {
    let upload = named("name=file; filename=\"caf\u{e9} _method.rb\"; filename*=utf-8''a\r\nContent-Type: text/plain")
        .replace("PUT", "Content-Disposition: form-data; name=\"_method\"\r\n\r\n\0-- b");
    let bounded = |boundary: &str| upload.replace("--b", &format!("--{boundary}"));
    let cases = [
        (PARTS, named(r#"name="user[_method]""#)),
        (PARTS, named("name=payment_method")),
        ("content-type: multipart/form-data; boundary=----WebKitFormBoundary7M", bounded("----WebKitFormBoundary7M")),
        ("content-type: multipart/related; type=\"application/json\"; boundary=\"==1==\"", bounded("==1==")),
        ("content-type: multipart/form-data;charset=UTF-8;boundary=----=_Part_0", bounded("----=_Part_0")),
        (JSON, r#"{"a": {"_method": 1}, "b": "_method", "c": "\"_method\":", "httpMethod": -1.5e+3}"#.into()),
        (JSON, r#"[{"_method": "PUT"}]"#.into()),
        ("content-type: application/grpc+json", "\0\0\0\0\x02{}".into()),
        ("content-type: application/json; charset=\"utf-8\"", "{}\n{}".into()),
        ("content-type: text/plain\ncontent-encoding: br", "_method=PUT".into()),
    ];
    let matcher = matcher();
    for ((headers, body), size) in iproduct!(cases, [1, 7, 9999]) {
        assert_eq!(refused_at(&matcher, "/x", headers, &body, size), None, "{headers}: {body:?}");
    }
}

#[test]
fn random_bodies_are_read_as_a_real_parser_reads_them_and_in_any_pieces() {
    let text = || select(vec!["_method", "a", "\"", "\\", "}", "\"_method\":", "\u{e9}"]).prop_map(str::to_owned);
    let value = text().prop_map(Value::from).prop_recursive(3, 12, 3, move |inner| {
        let object = prop::collection::vec((text(), inner.clone()), 0..3).prop_map(Value::from_iter);
        prop_oneof![prop::collection::vec(inner, 0..3).prop_map(Value::from), object]
    });
    let words = vec!["--b", "--b\r\n", "--", "\r\n", "\r\n\r\n", "\r", "\n", "A: ", "name=", "_method", "x"];
    let (matcher, rng_seed) = (matcher(), RngSeed::Fixed(7));
    let config = ProptestConfig { cases: 1000, rng_seed, failure_persistence: None, ..Default::default() };
    proptest!(config, |(value in value, words in prop::collection::vec(select(words), 0..12), size in 1..9_usize)| {
        let is_refused = |headers, body: &str, size| refused_at(&matcher, "/x", headers, body, size).is_some();
        prop_assert_eq!(is_refused(JSON, &value.to_string(), size), value.get("_method").is_some());
        prop_assert_eq!(is_refused(PARTS, &words.concat(), size), is_refused(PARTS, &words.concat(), 9999));
    });
}
