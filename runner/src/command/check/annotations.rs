//! Findings for a code host: GitHub's workflow commands, and SARIF 2.1.0.

use std::path::{Path, PathBuf};

use hole_compiler::check::{Finding, Rule};
use hole_compiler::diagnostic::escape;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::project::StandIns;

const SARIF_SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Code hosts name a file from the root of its repository.
pub struct Places {
    project: PathBuf,
    settings: String,
}

impl Places {
    pub fn of(project: &Path) -> Self {
        let checkout = project.ancestors().find(|folder| folder.join(".git").exists()).map(Path::to_owned);
        let root = checkout.or_else(|| std::env::current_dir().ok()).unwrap_or_default();
        let inside = project.strip_prefix(root).unwrap_or(Path::new(""));
        Self { project: inside.to_owned(), settings: StandIns::of_shell().project_name(project) }
    }

    fn find(&self, finding: &Finding) -> (String, usize) {
        let (file, line) = finding.place.clone().unwrap_or((self.settings.clone(), 1));
        (self.project.join(file.trim_start_matches("./")).to_string_lossy().into_owned(), line)
    }
}

fn level(finding: &Finding) -> &'static str {
    if finding.is_error { "error" } else { "warning" }
}

/// One line each and nothing else, so that no text of the project's can pose as a command.
pub fn github(findings: &[Finding], places: &Places) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |text: &str| data(&escape(text)).replace(':', "%3A").replace(',', "%2C");
    let command = |finding: &Finding| {
        let ((file, line), (_, title)) = (places.find(finding), finding.rule.about());
        let (file, title, message) = (property(&file), property(title), data(&finding.message));
        format!("::{} file={file},line={line},title={title}::{message}\n", level(finding))
    };
    findings.iter().map(command).collect()
}

pub fn sarif(findings: &[Finding], places: &Places) -> Value {
    let rules = Rule::ALL.map(Rule::about).map(|(id, title)| json!({"id": id, "shortDescription": {"text": title}}));
    let result = |finding: &Finding| {
        let (file, line) = places.find(finding);
        // In a message, brackets make links and braces stand for arguments.
        let text = finding.message.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
        json!({
            "ruleId": finding.rule.about().0,
            "level": level(finding),
            "message": {"text": text.replace('{', "{{").replace('}', "}}")},
            "locations": [{"physicalLocation": {
                "artifactLocation": {"uri": utf8_percent_encode(&file, IN_A_PATH).to_string()},
                "region": {"startLine": line},
            }}],
        })
    };
    let driver = json!({"name": "hole", "semanticVersion": env!("CARGO_PKG_VERSION"), "rules": rules});
    let results: Vec<_> = findings.iter().map(result).collect();
    json!({"$schema": SARIF_SCHEMA, "version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]})
}
