//! What `--expect`, `--locked` and `hole check` accept.

use hole_compiler::check::{Comparison, Entry, Report};
use hole_compiler::manifest::pin;
use hole_compiler::review::statement;

use crate::support::bundle;

const ONE: &str = r#"{"network": {"allow": ["a.test"]}}"#;
const TWO: &str = r#"{"network": {"allow": ["a.test", "b.test"]}}"#;

#[test]
fn only_the_whole_digest_is_expected() {
    let digest = bundle(ONE).digest().to_string();
    for (typed, is_whole) in [
        (digest.clone(), true),
        (format!("sha256:{}", digest.to_uppercase()), true),
        (digest[..63].into(), false),
        (format!("{}g", &digest[..63]), false),
    ] {
        assert_eq!(pin::parse_digest(&typed).ok(), is_whole.then(|| digest.clone()), "{typed}");
    }
    assert!(pin::expect(&bundle(ONE), &digest).is_ok() && pin::expect(&bundle(TWO), &digest).is_err());
}

#[test]
fn a_locked_run_may_be_narrower_than_the_committed_bundle_and_nothing_else() {
    for (committed, run, refusal, listed) in [
        (ONE, ONE, None, 0),
        (ONE, "{}", None, 0),
        (ONE, TWO, Some("--locked: your own settings and flags widen it, as listed above"), 1),
        (TWO, ONE, Some("--locked: it is not what the settings compile to"), 0),
    ] {
        let locked = pin::locked("it", bundle(committed).files(), &bundle(ONE), &bundle(run)).unwrap();
        assert_eq!(locked.verdict.err().map(|it| it.message).as_deref(), refusal, "{committed} {run}");
        assert_eq!(locked.changes.changes.len(), listed, "{committed} {run}");
    }
}

#[test]
fn a_check_passes_if_the_bundle_is_current_and_no_wider_than_it_may_be() {
    for (committed, base, fail_on_widening, passes) in [
        (Some(ONE), ONE, true, true),
        (Some(ONE), TWO, true, true),
        (Some(ONE), "{}", false, true),
        (Some(ONE), "{}", true, false),
        (Some(TWO), ONE, false, false),
        (None, ONE, false, false),
    ] {
        let (mut entry, mut comparison) = (Entry::new("it".into(), None), Comparison::default());
        comparison.with_committed(&mut entry, committed.map(bundle).as_ref().map(|it| it.files()), &bundle(ONE));
        comparison.with_base(&mut entry, &statement::of(bundle(base).sandbox()), &bundle(ONE));
        let report = Report::new(vec![entry], None, String::new(), false, fail_on_widening, &[]);
        assert_eq!(report.passes, passes, "{committed:?} since {base}");
    }
}
