//! What a task has been refused, for `hole list`. A night's record is long, so what it came to is kept beside it.

use std::fs;

use anyhow::Result;
use hole_compiler::pod::Position;
use hole_compiler::verdict::{self, Outcome, Refusal, Verdict};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::record::{self, Record};
use super::report::{TIME, start_up};
use crate::instance::Instance;
use crate::store;
use crate::ui::log;

/// Fewer new verdicts are read again in no time.
const LONG: usize = 200;
/// The agent chooses the names, and must not make the file grow for ever.
const MOST_KEPT: usize = 5000;

/// Can always be made again from the record.
#[derive(Serialize, Deserialize)]
struct Gist {
    since: Timestamp,
    reached: Position,
    denials: Vec<Verdict>,
}

pub fn refusals_since(instance: &Instance, since: Timestamp) -> Result<Vec<Refusal>> {
    let path = instance.folder().join("gateway-gist.json");
    let kept = fs::read(&path).ok().and_then(|it| serde_json::from_slice::<Gist>(&it).ok());
    let (kept, mut record) = (kept.filter(|gist| gist.since == since), Record::new(record::folder_of(instance)));
    record.position = kept.as_ref().map(|gist| gist.reached).unwrap_or_default();
    let (mut verdicts, earliest) = (record.read()?, since.strftime(TIME).to_string());
    verdicts.retain(|verdict| verdict.time >= earliest);

    let mut is_to_keep = verdicts.len() >= LONG;
    if let Some(gist) = kept {
        verdicts.splice(..0, gist.denials);
    } else if is_to_keep || verdicts.iter().any(|it| it.verdict == Outcome::Denied) {
        let mut start_up = start_up(instance);
        verdicts.retain(|verdict| !start_up.explains(verdict));
        is_to_keep &= start_up.is_over();
    }
    let gist = Gist { since, reached: record.position, denials: verdict::standing(&verdicts).cloned().collect() };
    if is_to_keep && gist.denials.len() <= MOST_KEPT {
        store::write_if_in_use(&path, serde_json::to_vec(&gist)?).unwrap_or_else(log::debug);
    }
    Ok(verdict::refusals(&gist.denials))
}
