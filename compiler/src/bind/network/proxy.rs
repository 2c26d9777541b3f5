//! What happens when a company's proxy is set in the sandbox.

use crate::diagnostic::Diagnostic;
use crate::model::Sandbox;
use crate::spec::Strings;
use crate::value::AllowEntry;

const VARIABLES: [&str; 3] = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"];

/// The proxy is not named, since its address may come from a host variable and hold a password.
pub(super) fn warning(sandbox: &Sandbox, environment: &Strings) -> Option<Diagnostic> {
    let mut asked = sandbox.environment.iter().filter(|(name, _)| VARIABLES.contains(&&*name.as_str().to_uppercase()));
    let (name, text, url) = asked
        .find_map(|(name, text)| Some((name, text, environment.get(name.as_str()).filter(|it| !it.is_empty())?)))?;
    let egress = &sandbox.egress;
    let is_reachable = AllowEntry::from_url(url).is_some_and(|AllowEntry { host, ports }| {
        let on_host = |port| egress.host_rule(&host).is_some() && egress.host_ports().contains(&port);
        ports.iter().any(|port| on_host(port) || egress.permits(&host, port))
    });
    let effect = match is_reachable {
        true => "programs that use the proxy reach all that it does, past network.allow, and get no secrets added",
        false => "the proxy is not in network.allow, so programs that use it will fail to connect",
    };
    let warning = Diagnostic::warning(format!("{name} is set in the sandbox: {effect}"));
    Some(
        warning
            .at(&text.origin)
            .hint("remove the variable: the gateway itself goes through network.proxy, or your HTTPS_PROXY"),
    )
}
