//! A connection whose requests are read: each is judged, gets its secrets and goes on, and its answer is scrubbed.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use hole_compiler::matcher::Refused;
use hole_compiler::value::HostName;
use hole_compiler::verdict::{Reason, Verdict};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{ACCEPT, CONTENT_TYPE, EXPECT, HOST, HeaderValue, TRANSFER_ENCODING, UPGRADE};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Version};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::time::timeout;

use super::inspect::{self, Body, Stopped, TwoLengths, whole};
use super::logins::{Handling, Watch};
use super::origin::{LONGEST_HEAD, MOST_HEADERS, Origin};
use super::outbound::{Failure, Stream};
use super::scanner::Scanner;
use super::scrub::{self, Scrubber};
use super::tap::Tap;
use super::verdicts::Target;
use crate::mutex::locked;

/// Also between two requests.
const HEAD_WITHIN: Duration = Duration::from_secs(600);
const MOST_STREAMS: u32 = 256;
/// A client that is still sending when its connection or stream closes may never see why it was refused.
const DRAIN_WITHIN: Duration = Duration::from_secs(60);
/// A streaming call, as in gRPC, waits for the answer before it ends.
const DRAIN_STREAM_WITHIN: Duration = Duration::from_secs(2);
const LFS_TYPE: &str = "application/vnd.git-lfs+json";

struct Session {
    target: Arc<Target>,
    /// `None` on port 80.
    tls_name: Option<HostName>,
    origin: Arc<Origin>,
    has_two_lengths: AtomicBool,
    upgrade: Mutex<Option<Upgrade>>,
}

struct Upgrade {
    client: OnUpgrade,
    server: OnUpgrade,
    scrubber: Option<Scrubber>,
}

pub async fn serve(origin: Arc<Origin>, tls_name: Option<HostName>, client: Box<dyn Stream>, is_http2: bool) {
    let target = origin.target.clone();
    let Ok(_place) = target.proxy.read_connections.try_acquire() else {
        return target.refuse(tls_name.as_ref(), Reason::Limit);
    };
    let (is_tls, has_limits) = (tls_name.is_some(), !target.proxy.policy().matcher.limits.is_empty());
    let session = Arc::new(Session { target, tls_name, origin, has_two_lengths: false.into(), upgrade: None.into() });
    let service = service_fn(|request: Request<Incoming>| {
        let (session, request) = (session.clone(), request.map(|body| body.map_err(Into::into).boxed_unsync()));
        Box::pin(async move { Ok::<_, Infallible>(session.answer(request).await) })
    });
    if is_http2 {
        let mut server = http2::Builder::new(TokioExecutor::new());
        server.auto_date_header(false).max_concurrent_streams(MOST_STREAMS).max_header_list_size(LONGEST_HEAD as u32);
        let _ = server.serve_connection(TokioIo::new(client), service).await;
        return;
    }
    let (watched, mut lengths) = (session.clone(), TwoLengths::default());
    let see = move |bytes: &[u8]| {
        if has_limits && lengths.are_in(bytes) {
            watched.has_two_lengths.store(true, Ordering::Relaxed);
        }
    };
    let mut server = http1::Builder::new();
    server.auto_date_header(false).preserve_header_case(true).half_close(!is_tls);
    server
        .max_headers(MOST_HEADERS)
        .max_header_size(LONGEST_HEAD)
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_WITHIN);
    let client = TokioIo::new(Tap::seen_by(see, client));
    let served = server.serve_connection(client, service).with_upgrades().await;
    // Here and in no task of its own, so that it ends when the connection is cut.
    let upgrade = locked(&session.upgrade).take();
    if let Some(Upgrade { client, server, scrubber }) = upgrade.filter(|_| served.is_ok())
        && let Ok((client, server)) = tokio::try_join!(client, server)
    {
        let _ = scrub::tunnel(TokioIo::new(client), TokioIo::new(server), scrubber).await;
    }
}

impl Session {
    async fn answer(&self, mut request: Request<Body>) -> Response<Body> {
        let named = named_host(&request, self.target.address.port());
        let name = self.tls_name.as_ref().or(named.as_ref().ok().and_then(Option::as_ref));
        let method = request.method().clone();
        let record = |reason| note(&self.target, name, &method, reason);
        // What was admitted has its line in the record already.
        let admitted = match (&self.tls_name, &named) {
            (Some(tls_name), Ok(Some(host))) if host == tls_name => Ok(()),
            (Some(_), _) => Err(Reason::Mismatch).inspect_err(|it| record(*it)),
            (None, Ok(None) | Err(())) if self.target.by_name => Err(Reason::Nameless).inspect_err(|it| record(*it)),
            (None, _) => self.target.admit(name).await,
        };
        let checked = match admitted {
            Ok(()) => self.check(name, &mut request).await.inspect_err(|stopped| record(stopped.refused.reason)),
            Err(Reason::Unlisted) => Err(Refused::new(Reason::Unlisted, "this host is not in network.allow").into()),
            Err(reason) => Err(Refused::from(reason).into()),
        };
        let cut = match checked {
            Ok(scanner) => scanner.map(|scanner| self.watch_body(name, &mut request, scanner)),
            Err(stopped) => return refuse(request, stopped).await,
        };
        let forwarded = self.forward(name, request).await;
        if let Some(Refused { why, .. }) = cut.as_deref().and_then(OnceLock::get) {
            return own_answer(StatusCode::FORBIDDEN, "text/plain", format!("hole: {why}\n"));
        }
        let why = match forwarded {
            Ok(answer) => return answer,
            Err(Failure::Unreachable(cause)) => format!("the server cannot be reached: {cause}"),
            Err(Failure::Refused(Refused { reason, why })) => {
                record(reason);
                if reason == Reason::Login {
                    return own_answer(StatusCode::FORBIDDEN, "text/plain", format!("hole: {why}\n"));
                }
                why
            }
        };
        own_answer(StatusCode::SERVICE_UNAVAILABLE, "text/plain", format!("hole: {why}\n"))
    }

    /// Gives the place for why the body was cut off. That is recorded even if the server has answered by then.
    fn watch_body(
        &self,
        name: Option<&HostName>,
        request: &mut Request<Body>,
        with: Scanner,
    ) -> Arc<OnceLock<Refused>> {
        let cut = Arc::new(OnceLock::new());
        let (why, target, name, method) = (cut.clone(), self.target.clone(), name.cloned(), request.method().clone());
        *request.body_mut() = inspect::watched(std::mem::take(request.body_mut()), with, move |refused| {
            note(&target, name.as_ref(), &method, why.get_or_init(|| refused).reason)
        });
        cut
    }

    async fn check(&self, name: Option<&HostName>, request: &mut Request<Body>) -> Result<Option<Scanner>, Stopped> {
        let policy = self.target.proxy.policy();
        // The first would lead onwards, and the second would send a secret or a password back.
        let has_more = self.tls_name.is_some() || self.origin.hands_over(&policy, name, request).is_some();
        if request.method() == Method::CONNECT || (request.method() == Method::TRACE && has_more) {
            return Err(Refused::from(Reason::Method).into());
        }
        // The requests after such an upgrade could not be read. A server is free to ignore the offer too.
        let is_h2c = |value: &HeaderValue| value.to_str().is_ok_and(|it| it.to_lowercase().contains("h2"));
        if request.headers().get_all(UPGRADE).iter().any(is_h2c) {
            for header in ["upgrade", "http2-settings", "connection"] {
                request.headers_mut().remove(header);
            }
        }
        let has_two_lengths = self.has_two_lengths.swap(false, Ordering::Relaxed);
        let Some(name) = name.filter(|name| policy.matcher.is_limited(name)) else { return Ok(None) };
        if has_two_lengths && request.headers().contains_key(TRANSFER_ENCODING) {
            return Err(Refused::ambiguous("it has both a length and a transfer encoding").into());
        }
        inspect::check(&policy.matcher, name, request).await
    }

    async fn forward(&self, name: Option<&HostName>, mut request: Request<Body>) -> Result<Response<Body>, Failure> {
        let policy = self.target.proxy.policy();
        let is_handed_over = self.origin.hands_over(&policy, name, &request).is_some();
        let mut scrubber = match &self.tls_name {
            Some(name) => policy.secrets.add_to(name, &mut request),
            None => is_handed_over.then(|| policy.secrets.of_proxy()).flatten(),
        };
        let mut watch = None;
        if let Some(name) = self.tls_name.as_ref().filter(|name| policy.logins.go_to(name)) {
            // Even with nothing to search for, it refuses what cannot be read.
            let first = scrubber.get_or_insert_with(|| policy.logins.blank()).clone();
            match Box::pin(policy.logins.prepare(name, &mut request)).await? {
                Handling::Issue(it) => return it.carry_out(self.origin.clone(), name.clone(), request, first).await,
                Handling::Pass(it) => watch = Some(it),
            }
        }
        if scrubber.is_some() {
            scrub::ask_for_readable(request.headers_mut());
        }
        let client = request.headers().contains_key(UPGRADE).then(|| hyper::upgrade::on(&mut request));
        let version = request.version();
        let mut answer = self.origin.send(&policy, name, request).await?;
        if is_handed_over && answer.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            return Err(Refused::new(Reason::Proxy, "the proxy wants another login").into());
        } else if version == Version::HTTP_2 || answer.version() == Version::HTTP_2 {
            *answer.version_mut() = version;
        }
        if answer.status() == StatusCode::SWITCHING_PROTOCOLS {
            let client = client.ok_or_else(|| Failure::Unreachable("it changed protocols unasked".into()))?;
            let scrubber = scrubber.clone().map(|it| it.then(watch.as_ref().and_then(Watch::scrubber)));
            let scrubber = scrubber.map(|it| it.for_upgrade(answer.headers())).transpose()?;
            *locked(&self.upgrade) = Some(Upgrade { client, server: hyper::upgrade::on(&mut answer), scrubber });
        }
        let answer = answer.map(|body| body.map_err(Into::into).boxed_unsync());
        match (scrubber, watch) {
            (Some(scrubber), Some(watch)) => Box::pin(watch.over(scrub::answer(answer, scrubber).await?)).await,
            (Some(scrubber), None) => Ok(scrub::answer(answer, scrubber).await?),
            (None, _) => Ok(answer),
        }
    }
}

fn note(target: &Target, name: Option<&HostName>, method: &Method, reason: Reason) {
    let method = Some(format!("{:.20}", method.as_str()));
    target.proxy.note(Verdict { method, ..target.verdict(name, Some(reason)) });
}

/// `Err` if the request names two hosts or another port, and `None` if it gives no name.
fn named_host(request: &Request<Body>, port: u16) -> Result<Option<HostName>, ()> {
    let headers = request.headers().get_all(HOST);
    let in_uri = request.uri().authority().map(|it| it.as_str().as_bytes());
    let mut names = in_uri.into_iter().chain(headers.iter().map(HeaderValue::as_bytes)).map(|text| {
        let text = str::from_utf8(text).map_err(drop)?;
        let text = text.strip_suffix(&format!(":{port}")).unwrap_or(text);
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if is_plain { Ok(text.parse().ok()) } else { Err(()) }
    });
    let first = names.next().unwrap_or(Ok(None))?;
    (headers.iter().count() <= 1 && names.all(|name| name.as_ref() == Ok(&first))).then_some(first).ok_or(())
}

async fn refuse(request: Request<Body>, Stopped { refused, report }: Stopped) -> Response<Body> {
    let (head, mut body) = request.into_parts();
    if report.is_some() || !head.headers.contains_key(EXPECT) {
        let may_never_end = head.version == Version::HTTP_2 && report.is_none();
        let patience = if may_never_end { DRAIN_STREAM_WITHIN } else { DRAIN_WITHIN };
        let _ = timeout(patience, async { while let Some(Ok(_)) = body.frame().await {} }).await;
    }
    let why = format!("hole: {}", refused.why);
    match report {
        Some(report) => own_answer(StatusCode::OK, "application/x-git-receive-pack-result", report),
        None if head.headers.get(ACCEPT).is_some_and(|it| it.as_bytes().starts_with(LFS_TYPE.as_bytes())) => {
            own_answer(StatusCode::FORBIDDEN, LFS_TYPE, serde_json::json!({"message": why}).to_string())
        }
        None => own_answer(StatusCode::FORBIDDEN, "text/plain", why + "\n"),
    }
}

fn own_answer(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response<Body> {
    let mut answer = Response::new(whole(body));
    *answer.status_mut() = status;
    answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    answer
}
