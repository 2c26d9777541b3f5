//! The proxy through which the gateway and the builds go out.

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;

use crate::bind::{Binding, Deployment};
use crate::delivery::{Route, Upstream};
use crate::diagnostic::{Diagnostic, Origin, Scope};
use crate::model::Sandbox;
use crate::value::{Expansion, NoProxy, ProxyUrl};

/// Lower case first, as curl reads them.
pub const PROXY_VARIABLES: [&str; 2] = ["https_proxy", "HTTPS_PROXY"];
const NO_PROXY_VARIABLES: [&str; 2] = ["no_proxy", "NO_PROXY"];

/// It holds a password, so it can be neither printed nor serialized.
pub struct CompanyProxy {
    pub url: ProxyUrl,
    pub direct: Vec<NoProxy>,
    /// The setting that names it; `None` if only the host's variable does.
    pub origin: Option<Origin>,
}

/// How the runner found that the gateway can reach the proxy.
#[derive(Clone)]
pub struct Reach {
    pub route: Route,
    /// Where the proxy listens, as seen from this machine.
    pub addresses: Vec<SocketAddr>,
}

impl CompanyProxy {
    /// A variable that cannot be used is only a warning: other programs may be its audience.
    pub fn of(sandbox: &Sandbox, expansion: &Expansion) -> Result<Option<Self>, Diagnostic> {
        let egress = &sandbox.egress;
        let variable = |names: [&'static str; 2]| {
            names
                .into_iter()
                .find_map(|name| Some((name, expansion.variables.get(name).filter(|it| !it.trim().is_empty())?)))
        };
        let (url, origin) = match (&egress.proxy, variable(PROXY_VARIABLES)) {
            (Some(setting), _) => {
                let Some(text) = &setting.0 else { return Ok(None) };
                if let Some(name) = text.variables().iter().find(|it| !expansion.variables.contains_key(it.as_str())) {
                    let error = Diagnostic::error(format!("network.proxy needs `${name}`, which is not set"));
                    return Err(error.at(&setting.origin).hint("set it before you run hole"));
                }
                let url = text.expand(expansion).parse::<ProxyUrl>().map_err(|invalid| invalid.at(&setting.origin))?;
                (url, Some(setting.origin.clone()))
            }
            (None, Some((name, text))) => {
                let unusable = |invalid: crate::value::Invalid| {
                    Diagnostic::warning(format!("the gateway does not use ${name}: {}", invalid.message))
                        .hint(format!("{}; to have no proxy, set network.proxy to false", invalid.hint))
                };
                (text.parse().map_err(unusable)?, None)
            }
            (None, None) => return Ok(None),
        };
        let is_required = origin.as_ref().is_some_and(|it| it.scope == Scope::Policy);
        let direct = match (egress.no_proxy.as_slice(), variable(NO_PROXY_VARIABLES).filter(|_| !is_required)) {
            // What cannot be read there, such as an IPv6 address, is nothing that the sandbox reaches.
            ([], Some((_, list))) => list.split([',', ' ']).filter_map(|entry| entry.parse().ok()).collect(),
            (listed, _) => listed.iter().map(|entry| entry.value.clone()).collect(),
        };
        Ok(Some(Self { url, direct, origin }))
    }

    /// The value of `Proxy-Authorization`.
    pub fn authorization(&self) -> Option<String> {
        self.url.login().map(Self::basic)
    }

    pub fn basic(login: &str) -> String {
        format!("Basic {}", BASE64_STANDARD.encode(login))
    }
}

pub(super) fn bind(
    binding: &Binding,
    reach: Option<&Reach>,
    deployment: &mut Deployment,
) -> Result<Option<Upstream>, Diagnostic> {
    let proxy = match CompanyProxy::of(binding.sandbox(), &binding.own_expansion()) {
        Err(warning) if !warning.is_error() => {
            deployment.warnings.push(warning);
            None
        }
        found => found?,
    };
    let Some(proxy) = proxy else { return Ok(None) };
    let all_ports = proxy.origin.is_some();
    let (what, why) = if all_ports { ("all TCP", "") } else { ("ports 80 and 443", ", which $HTTPS_PROXY names") };
    let but =
        if proxy.direct.is_empty() { String::new() } else { format!(", except to {}", proxy.direct.iter().join(", ")) };
    deployment.notes.push(format!("the gateway sends {what} through the proxy {}{why}{but}", proxy.url.server()));
    deployment.notes.push("a name that only the proxy can resolve is checked, but its address cannot be".to_owned());
    let authorization = proxy.authorization();
    Ok(reach.map(|reach| Upstream { route: reach.route.clone(), authorization, all_ports, direct: proxy.direct }))
}
