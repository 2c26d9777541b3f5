//! Names and other single words.

use super::Invalid;

const LONGEST_NAME: usize = 63;
const LONGEST_WORD: usize = 255;

/// Whether `text` starts with a letter or digit, so that no program takes it for an option, and otherwise has only
/// letters, digits and `punctuation`.
pub(super) fn is_word(text: &str, punctuation: &str) -> bool {
    text.len() <= LONGEST_WORD
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn checked(text: &str, valid: bool, what: &str, hint: &str) -> Result<String, Invalid> {
    if valid { Ok(text.to_owned()) } else { Err(Invalid::new(format!("`{text}` is not {what}"), hint)) }
}

checked_string!(
    /// The name of an agent, profile, stack, preset or sandbox: `^[a-z0-9][a-z0-9-]*$`.
    Name,
    |text| {
        let valid = |name: &str| name.len() <= LONGEST_NAME && is_word(name, "-") && name == name.to_lowercase();
        let mended = text.trim().to_lowercase().replace(['_', ' ', '.'], "-");
        let hint = if valid(&mended) {
            format!("write `{mended}`")
        } else {
            format!("use up to {LONGEST_NAME} lower-case letters, digits and `-`, starting with a letter or digit")
        };
        checked(text, valid(text), "a valid name", &hint)
    }
);

checked_string!(
    /// The name of an OCI runtime on the engine, or of a cluster's RuntimeClass.
    RuntimeName,
    |text| checked(text, is_word(text, "._-"), "a runtime's name", "write it as the engine knows it, such as `runsc`")
);

impl RuntimeName {
    /// As hole must assume of any but the engines' usual ones. What runs there sees no later mount, has a loopback of
    /// its own, and writes whole frames to the network.
    pub fn has_own_kernel(&self) -> bool {
        !matches!(self.as_str(), "runc" | "crun" | "io.containerd.runc.v2")
    }

    /// Its usual names on Docker and on a cluster.
    pub fn is_gvisor(&self) -> bool {
        matches!(self.as_str(), "runsc" | "gvisor")
    }
}

checked_string!(
    /// The name of an environment variable: `^[A-Za-z_][A-Za-z0-9_]*$`.
    VariableName,
    |text| {
        let valid = !text.is_empty() && VariableName::prefix_of(text) == text;
        checked(text, valid, "a variable name", "use letters, digits and `_`, and do not start with a digit")
    }
);

impl VariableName {
    /// The longest start of `text` that is a variable's name.
    pub(super) fn prefix_of(text: &str) -> &str {
        if text.starts_with(|c: char| c.is_ascii_digit()) {
            return "";
        }
        &text[..text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())]
    }
}

checked_string!(
    /// An apt package, perhaps with an architecture, a version or a release. The version may hold a `*`.
    Package,
    |text| {
        let text = text.trim();
        let (name, version) = text.split_once(['=', '/']).unwrap_or((text, "0"));
        // apt reads a trailing `-` as "remove this package".
        let valid = is_word(name, "+-.:_") && is_word(version, "+-.:~*") && !text.ends_with('-');
        checked(text, valid, "an apt package", "write one package per entry, such as `make` or `libpq5=16.2-1`")
    }
);

checked_string!(
    /// A container image, such as `ubuntu:24.04` or `registry.example.com:5000/team/agent@sha256:…`.
    ImageRef,
    |text| {
        let text = text.trim();
        let valid = is_word(text, "._-/:@") && !text.ends_with([':', '/', '@']) && !text.contains("//");
        checked(text, valid, "an image reference", "write `[REGISTRY/]NAME[:TAG]`, such as `ubuntu:24.04`")
    }
);

checked_string!(
    /// The name of an object in a cluster, or the key or value of a label or a taint.
    ClusterWord,
    |text| {
        let valid = text.trim().is_empty() || is_word(text.trim(), "._-/");
        checked(text.trim(), valid, "a name that Kubernetes takes", "use letters, digits and `._-/`")
    }
);

checked_string!(
    /// A package's version or tag, such as `2.1.0` or `latest`.
    Version,
    |text| checked(text.trim(), is_word(text.trim(), ".-+_"), "a version", "write one version, such as `2.1.0`")
);

checked_string!(
    /// The name of an HTTP header that may carry a credential.
    HeaderName,
    |text| {
        let text = text.trim();
        let framing = ["host", "content-length", "transfer-encoding", "connection", "upgrade"];
        let valid = is_word(text, "-_") && !framing.contains(&text.to_lowercase().as_str());
        checked(text, valid, "a header that can carry a secret", "write only its name, such as `Authorization`")
    }
);

checked_string!(
    /// A header's value with one `{}` where the secret goes, such as `Bearer {}`. It may hold spaces.
    HeaderFormat,
    |text| {
        let text = text.trim();
        let plain = |part: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || " -_.:=/+,;@".contains(c));
        let valid = text.len() <= LONGEST_WORD && text.split_once("{}").is_some_and(|(a, b)| plain(a) && plain(b));
        let hint = "write `{}` once, where the secret goes, among letters, digits, spaces and `-_.:=/+,;@`: `Bearer {}`";
        checked(text, valid, "a header format", hint)
    }
);

impl Default for HeaderName {
    fn default() -> Self {
        Self("Authorization".to_owned())
    }
}

impl HeaderName {
    pub fn is_authorization(&self) -> bool {
        self.0.eq_ignore_ascii_case("authorization")
    }
}

impl Default for HeaderFormat {
    fn default() -> Self {
        Self("{}".to_owned())
    }
}

impl HeaderFormat {
    pub fn fill(&self, secret: &str) -> String {
        self.0.replacen("{}", secret, 1)
    }
}

checked_string!(
    /// The name of a git branch.
    Branch,
    |text| {
        let valid = text.len() <= LONGEST_WORD
            && text.chars().all(|c| c.is_alphanumeric() || "._-/+@#=,".contains(c))
            && !text.starts_with('-')
            && !text.ends_with('.')
            && !text.contains("..")
            && text.split('/').all(|part| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock"));
        checked(text, valid, "a branch name", "use letters, digits and `._-/+@#=,`, such as `fix/login`")
    }
);
