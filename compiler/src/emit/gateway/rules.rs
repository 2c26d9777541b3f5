//! `rules.toml`: the matcher, as the gateway's proxy reads it.

use toml_edit::{DocumentMut, Item};

use super::FOLDER;
use crate::emit::Draft;
use crate::matcher::FILE;
use crate::model::Sandbox;

const HEADER: &str = "# The gateway judges each look-up, name and request by this, as `hole explain` does.\n";

pub(super) fn emit(sandbox: &Sandbox, draft: &mut Draft) {
    let matcher = &sandbox.egress.matcher;
    match toml_edit::ser::to_document(matcher) {
        Ok(document) => draft.add(format!("{FOLDER}/{FILE}"), format!("{HEADER}{}", one_entry_a_line(document))),
        Err(error) => draft.fail(FILE, &error.to_string()),
    }
    if !matcher.secrets.is_empty() || !matcher.limits.is_empty() || !matcher.logins.is_empty() {
        for (index, certificate) in sandbox.inputs.certificates.iter().enumerate() {
            draft.add(format!("{FOLDER}/certificates/{index}.crt"), certificate.bytes.clone());
        }
    }
}

fn one_entry_a_line(mut document: DocumentMut) -> DocumentMut {
    for (_, item) in document.iter_mut() {
        *item = std::mem::take(item).into_table().map_or_else(|item| item, Item::Table);
    }
    document.retain(|_, item| item.as_table().is_none_or(|table| !table.is_empty()));
    document
}
