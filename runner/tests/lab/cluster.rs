//! What only a cluster has. These run with LAB_ENGINE=kubernetes.

mod away;
mod fence;
mod refusals;

use serde_json::Value;

use crate::support::{User, is_cluster};

fn user() -> User {
    assert!(is_cluster(), "this test needs LAB_ENGINE=kubernetes");
    User::new()
}

fn listed(user: &User, name: &str) -> Value {
    let all = user.hole("list --json").success().json();
    all.as_array().unwrap().iter().find(|it| it["id"] == name).cloned().unwrap_or_default()
}
