//! What happens when a company's proxy is set in the sandbox.

use crate::compose::Strings;
use crate::diagnostic::Diagnostic;
use crate::sandbox::Sandbox;
use crate::value::AllowEntry;

const VARIABLES: [&str; 3] = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"];

/// The proxy is not named, since its address may come from a host variable and hold a password.
pub(super) fn warning(sandbox: &Sandbox, environment: &Strings, engine_proxy: Option<&String>) -> Option<Diagnostic> {
    let is_proxy = |name: &str| VARIABLES.contains(&name.to_uppercase().as_str());
    let mut asked = sandbox.config.environment.iter().filter(|(name, _)| is_proxy(name.as_str())).peekable();
    let is_overridden = asked.peek().is_some();
    let set =
        asked.find_map(|(name, text)| Some((name, text, environment.get(name.as_str()).filter(|it| !it.is_empty())?)));
    let (source, url) = match set {
        Some((name, _, url)) => (format!("{name} is set in the sandbox"), url),
        None if is_overridden => return None,
        None => ("Docker's client configuration sets a proxy in the sandbox".to_owned(), engine_proxy?),
    };

    let egress = &sandbox.egress;
    let is_reachable = AllowEntry::from_url(url).is_some_and(|AllowEntry { host, ports }| {
        let on_host = |port| egress.host_rule(&host).is_some() && egress.host_ports().contains(&port);
        ports.iter().any(|port| on_host(port) || egress.permits(&host, port))
    });
    let effect = match is_reachable {
        true => "programs that use the proxy reach all that it does, past network.allow, and get no secrets added",
        false => "the proxy is not in network.allow, so programs that use it will fail to connect",
    };
    let warning = Diagnostic::warning(format!("{source}: {effect}"));
    Some(match set {
        Some((_, text, _)) => warning.at(&text.origin).hint("the gateway needs no proxy settings: remove the variable"),
        None => warning
            .hint(r#"to do without it, set HTTPS_PROXY, HTTP_PROXY and both in lower case to "" in `environment`"#),
    })
}
