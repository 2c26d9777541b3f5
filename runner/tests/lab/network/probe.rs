//! Asks from inside a sandbox what can be reached.

use serde_json::Value;

use crate::support::{Sandbox, User, eventually};

pub const OPEN: &str = "open";
/// At once: a probe that had to wait is "silent".
pub const REFUSED: &str = "refused";
/// The name does not exist.
pub const UNKNOWN: &str = "unknown";

pub type Case = (String, &'static str);

pub fn tcp(host: &str, port: u16, expected: &'static str) -> Case {
    (format!("tcp/{host}/{port}"), expected)
}

pub fn udp(host: &str, port: u16, expected: &'static str) -> Case {
    (format!("udp/{host}/{port}"), expected)
}

/// The shell command that prints each target with its outcome.
pub fn probe<'a>(targets: impl IntoIterator<Item = &'a str>) -> String {
    shlex::try_join(["perl", "-e", include_str!("probe.pl")].into_iter().chain(targets)).unwrap()
}

/// The shell command that prints the resolver's answer to a look-up of AAAA records.
pub fn ask_for_ipv6(name: &str) -> String {
    let ask = "my ($e) = getaddrinfo($ARGV[0], '', {family => AF_INET6}); print $e == EAI_NONAME ? 'no name' : $e";
    shlex::try_join(["perl", "-MSocket=:addrinfo,AF_INET6", "-e", ask, name]).unwrap()
}

/// Tries the cases in order, as root.
#[track_caller]
pub fn expect(sandbox: &Sandbox, cases: &[Case]) {
    let seen = sandbox.sudo(&probe(cases.iter().map(|(target, _)| target.as_str()))).success().lines();
    assert_eq!(seen.len(), cases.len(), "{seen:#?}");
    let wrong = cases.iter().zip(seen).filter(|((target, expected), seen)| *seen != format!("{target} {expected}"));
    let wrong: Vec<_> = wrong.map(|((_, expected), seen)| format!("{seen}, expected {expected}")).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// The control of a denial: outside any sandbox, all of these targets answer.
#[track_caller]
pub fn all_answer_outside(user: &User, cases: &[Case]) {
    let seen = user.sh(&probe(cases.iter().map(|(target, _)| target.as_str()))).success().lines();
    assert!(seen.len() == cases.len() && seen.iter().all(|line| line.ends_with(" open")), "{seen:#?}");
}

/// Waits until `hole logs` has a verdict with all these fields, and returns it.
#[track_caller]
pub fn recorded(user: &User, fields: Value) -> Value {
    let matches = |verdict: &&Value| fields.as_object().unwrap().iter().all(|(key, value)| verdict[key] == *value);
    let look = || {
        let lines = user.hole("logs --json").success().lines();
        lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>()
    };
    let verdicts = eventually(&format!("the record has {fields}"), look, |all| all.iter().any(|it| matches(&it)));
    verdicts.iter().find(matches).unwrap().clone()
}
