//! How the gateway ends: with the cause as the last line of the record.

use std::io::Write;

use hole_compiler::verdict::Verdict;

use super::record_files;

pub fn note_stop(daemon: &str) {
    let verdict = Verdict::stopped(jiff::Timestamp::now().strftime("%FT%TZ").to_string(), daemon);
    if let (Ok(mut file), Ok(line)) = (record_files::open(), serde_json::to_string(&verdict)) {
        let _ = file.write_all((line + "\n").as_bytes());
    }
}

/// Ends the container, and the network with it.
pub fn end(cause: &str) -> ! {
    note_stop(cause);
    eprintln!("guard: {cause} has ended, so the network is closed");
    std::process::exit(1)
}
