//! Addresses in the forms that git and other programs take: `SCHEME://[USER@]HOST[:PORT]/PATH` and `[USER@]HOST:PATH`.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::Invalid;
use super::word::is_word;

pub(crate) struct Address {
    /// Empty if none is written.
    scheme: String,
    /// Written `HOST:PATH`, which means SSH.
    is_short: bool,
    /// Under a scheme that `Url` does not know, so that host and port stay as they were written.
    url: Url,
}

impl Address {
    /// Without a scheme, `HOST:22` has a port.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        Self::new(scheme, false, rest).or_else(|| scheme.is_empty().then(|| Self::short(text))?)
    }

    /// As git reads it: without a scheme, `HOST:22` has a path. `None` for a folder, a helper or another protocol.
    pub fn of_repository(text: &str) -> Option<Self> {
        let address = if text.contains("://") { Self::parse(text) } else { Self::short(text) }?;
        let is_plain = !text.starts_with('-') && !text.contains(char::is_control) && is_word(address.host(), "-_.");
        (is_plain && address.git_port().is_some()).then_some(address)
    }

    fn short(text: &str) -> Option<Self> {
        let (authority, path) = text.split_once(':')?;
        // `ext::command` names a remote helper, `./a:b` is a folder, and `me:secret@host:path` is a mistake.
        let has_password = path.split('/').next().is_some_and(|start| start.contains('@') && !authority.contains('@'));
        let is_address = !path.starts_with(':') && !authority.contains('/') && !has_password;
        is_address.then(|| Self::new("ssh", true, &format!("{authority}/{path}")))?
    }

    fn new(scheme: &str, is_short: bool, rest: &str) -> Option<Self> {
        let url = Url::parse(&format!("any://{rest}")).ok()?;
        Some(Self { scheme: scheme.to_ascii_lowercase(), is_short, url })
    }

    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub fn port(&self) -> Option<u16> {
        self.url.port()
    }

    pub fn git_port(&self) -> Option<u16> {
        let usual = match self.scheme.as_str() {
            "ssh" => 22,
            "https" => 443,
            "http" => 80,
            "git" => 9418,
            _ => return None,
        };
        Some(self.port().unwrap_or(usual))
    }

    pub fn is_ssh(&self) -> bool {
        self.scheme.ends_with("ssh") || (self.scheme.is_empty() && !self.url.username().is_empty())
    }

    pub fn path(&self) -> String {
        decoded(self.url.path().trim_matches('/'))
    }

    /// `text`, which this was parsed from, less its password and query. Only SSH keeps its user: elsewhere that is
    /// often a token.
    pub fn without_credentials(&self, text: &str) -> String {
        let user = if self.is_ssh() { self.url.username() } else { "" };
        let is_clean = user == self.url.username() && self.url.password().is_none() && self.url.query().is_none();
        if is_clean || self.is_short {
            return text.to_owned();
        }
        let at = if user.is_empty() { "" } else { "@" };
        format!("{}://{user}{at}{}", self.scheme, &self.url[Position::BeforeHost..Position::AfterPath])
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The address of a remote git repository. It prints, compares and serializes without the login that was typed in it.
#[derive(Clone)]
pub struct GitUrl {
    address: String,
    login: Option<Box<Login>>,
}

/// It can be neither printed nor serialized.
#[derive(Clone)]
pub struct Login {
    /// `SCHEME://HOST[:PORT]`, the only server that may get it.
    pub server: String,
    pub user: String,
    pub password: Option<String>,
}

impl GitUrl {
    pub fn as_str(&self) -> &str {
        &self.address
    }

    pub fn login(&self) -> Option<&Login> {
        self.login.as_deref()
    }
}

impl FromStr for GitUrl {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = || {
            // Where a credential ends cannot be told in a text that is no address.
            let named = if text.contains(['@', '?', '#']) { "this".to_owned() } else { format!("`{text}`") };
            let hint = "write `https://HOST/PATH`, `ssh://HOST/PATH` or `USER@HOST:PATH`, with no query; \
                        in a password, write `/`, `?` and `#` as `%2F`, `%3F` and `%23`";
            Invalid::new(format!("{named} is not the address of a repository"), hint)
        };
        let parsed = Address::of_repository(text).filter(|it| it.url.query().is_none()).ok_or_else(invalid)?;
        let (user, password) = (decoded(parsed.url.username()), parsed.url.password().map(decoded));
        if parsed.is_ssh() && password.is_some() {
            return Err(Invalid::new("an SSH address cannot hold a password", "leave it out, and use --ssh-key"));
        }
        let address = parsed.without_credentials(text);
        let rest = address.split_once("://").map_or(&*address, |(_, rest)| rest);
        let is_one_line = !user.contains(char::is_control) && !password.iter().any(|it| it.contains(char::is_control));
        if !is_word(rest, "._-/:@~%+") || text.contains('#') || !is_one_line {
            return Err(invalid());
        }
        let server = format!("{}://{}", parsed.scheme, &parsed.url[Position::BeforeHost..Position::AfterPort]);
        let login = (address != text).then(|| Box::new(Login { server, user, password }));
        Ok(Self { address, login })
    }
}

impl fmt::Display for GitUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.address)
    }
}

impl fmt::Debug for GitUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(&self.address, f)
    }
}

impl PartialEq for GitUrl {
    fn eq(&self, other: &Self) -> bool {
        self.address == other.address
    }
}

impl Eq for GitUrl {}

as_text!(GitUrl);

/// `[http://][USER:PASSWORD@]HOST[:PORT]`. It can be neither printed nor serialized.
#[derive(Clone)]
pub struct ProxyUrl {
    pub host: String,
    pub port: u16,
    login: Option<String>,
}

impl ProxyUrl {
    pub fn server(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// `USER:PASSWORD`
    pub fn login(&self) -> Option<&str> {
        self.login.as_deref()
    }
}

impl FromStr for ProxyUrl {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("http", text.trim()));
        let hint = "write `http://HOST:PORT` or `http://USER:PASSWORD@HOST:PORT`";
        if !scheme.eq_ignore_ascii_case("http") {
            return Err(Invalid::new("only a proxy that is spoken to in plain HTTP can be used", hint));
        }
        // By the last `@`, since people leave the password as it is.
        let (login, server) = rest.rsplit_once('@').map_or((None, rest), |(login, server)| (Some(login), server));
        let address = Address::new("http", false, server).filter(|it| it.path().is_empty());
        let address = address.filter(|it| is_word(it.host(), "-_.") || it.host() == "[::1]");
        let address = address.ok_or_else(|| Invalid::new("this is not the address of a proxy", hint))?;
        let login = login.map(|it| decoded(it) + if it.contains(':') { "" } else { ":" });
        Ok(Self { host: address.host().to_lowercase(), port: address.port().unwrap_or(80), login })
    }
}
