//! The server's side of a connection whose requests are read. Either side may speak HTTP/1 or HTTP/2.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use hole_compiler::value::HostName;
use hole_compiler::verdict::Reason;
use hyper::body::{Body as _, Bytes, Incoming};
use hyper::client::conn::{http1, http2};
use hyper::header::{CONTENT_LENGTH, COOKIE, HOST, HeaderValue, PROXY_AUTHORIZATION, TRANSFER_ENCODING, UPGRADE};
use hyper::{HeaderMap, Request, Response, Uri, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::ServerName;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::inspect::Body;
use super::outbound::{self, CONNECT_WITHIN, Detour, Failure, Stream};
use super::state::Policy;
use super::tap::Tap;
use super::tls::HTTP2;
use super::verdicts::Target;
use crate::mutex::locked;

pub const MOST_HEADERS: usize = 1000;
pub const LONGEST_HEAD: usize = 256 << 10;

/// It serves one client's connection, so nothing that a server ties to a connection reaches another.
pub struct Origin {
    pub target: Arc<Target>,
    is_tls: bool,
    lacks_http2: AtomicBool,
    shared: tokio::sync::Mutex<Option<http2::SendRequest<Body>>>,
    used: Mutex<Vec<http1::SendRequest<Body>>>,
}

enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Origin {
    pub fn new(target: Arc<Target>, is_tls: bool) -> Arc<Self> {
        Arc::new(Self { target, is_tls, lacks_http2: false.into(), shared: None.into(), used: Mutex::default() })
    }

    /// If it fails, the first request tries again, and is told why.
    pub async fn connect_early(self: Arc<Self>, name: HostName) {
        let mut shared = self.shared.lock().await;
        match self.connect(&self.target.proxy.policy(), Some(&name), true).await {
            Ok(Sender::Http2(sender)) => *shared = Some(sender),
            Ok(Sender::Http1(mut sender)) => {
                self.lacks_http2.store(true, Ordering::Relaxed);
                let _ = sender.ready().await;
                locked(&self.used).push(sender);
            }
            Err(_) => {}
        }
    }

    /// Proxies seldom tunnel to port 80, so a plain request is handed to the one upstream as it is.
    pub fn hands_over<'a, B>(
        &self,
        policy: &'a Policy,
        name: Option<&HostName>,
        request: &Request<B>,
    ) -> Option<Detour<'a>> {
        let is_plain = !self.is_tls && request.version() != Version::HTTP_2 && !request.headers().contains_key(UPGRADE);
        is_plain.then(|| Detour::of(policy, &self.target, name))?
    }

    pub async fn send(
        &self,
        policy: &Policy,
        name: Option<&HostName>,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, Failure> {
        if let Some(detour) = self.hands_over(policy, name, &request) {
            *request.uri_mut() = with_authority(request.uri(), "http", &detour.host)?;
            request.headers_mut().remove(PROXY_AUTHORIZATION);
            if let Some(value) = detour.upstream.authorization.as_ref().and_then(|it| it.parse().ok()) {
                request.headers_mut().insert(PROXY_AUTHORIZATION, value);
            }
            let Sender::Http1(mut sender) = Box::pin(self.speak(detour.connect().await?, false)).await? else {
                return Err(Reason::Proxy.into());
            };
            return Ok(sender.send_request(request).await?);
        }
        // The server may close a connection just as it is used again.
        let (mut has_tried, is_http2) = (false, request.version() == Version::HTTP_2);
        loop {
            let sent = match self.sender(policy, name, is_http2, request.headers().contains_key(UPGRADE)).await? {
                Sender::Http2(mut sender) => sender.try_send_request(as_http2(request, self.is_tls)?).await,
                Sender::Http1(mut sender) => {
                    let sent = sender.try_send_request(as_http1(request)?).await;
                    locked(&self.used).push(sender);
                    sent
                }
            };
            match sent {
                Ok(answer) => return Ok(answer),
                Err(mut error) => {
                    request = error.take_message().filter(|_| !has_tried).ok_or_else(|| error.into_error())?
                }
            }
            has_tried = true;
        }
    }

    async fn sender(
        &self,
        policy: &Policy,
        name: Option<&HostName>,
        is_http2: bool,
        upgrades: bool,
    ) -> Result<Sender, Failure> {
        if !upgrades && (self.is_tls || is_http2) {
            let mut shared = self.shared.lock().await;
            if let Some(sender) = shared.clone().filter(|sender| !sender.is_closed()) {
                return Ok(Sender::Http2(sender));
            } else if !self.lacks_http2.load(Ordering::Relaxed) {
                let sender = Box::pin(self.connect(policy, name, true)).await?;
                match &sender {
                    Sender::Http2(sender) => *shared = Some(sender.clone()),
                    Sender::Http1(_) => self.lacks_http2.store(true, Ordering::Relaxed),
                }
                return Ok(sender);
            }
        }
        let free = {
            let mut used = locked(&self.used);
            used.retain(|sender| !sender.is_closed());
            // An HTTP/1 client asks only once its last answer is over.
            used.iter().position(|it| it.is_ready() || !is_http2).map(|at| used.swap_remove(at))
        };
        if let Some(mut sender) = free
            && let Ok(Ok(())) = timeout(CONNECT_WITHIN, sender.ready()).await
        {
            return Ok(Sender::Http1(sender));
        }
        Box::pin(self.connect(policy, name, false)).await
    }

    async fn connect(&self, policy: &Policy, name: Option<&HostName>, offers_http2: bool) -> Result<Sender, Failure> {
        let stream: Box<dyn Stream> = match Detour::of(policy, &self.target, name) {
            Some(detour) => detour.tunnel().await?,
            None => Box::new(outbound::connect(self.target.address.into()).await?),
        };
        if !self.is_tls {
            return self.speak(stream, offers_http2).await;
        }
        let name = name.and_then(|name| ServerName::try_from(name.to_string()).ok());
        let (config, name) = policy.tls.client(offers_http2).zip(name).ok_or(Reason::Certificate)?;
        let handshake = TlsConnector::from(config).connect(name, Tap::reading_ahead(Bytes::new(), stream));
        let stream = timeout(CONNECT_WITHIN, handshake).await.map_err(io::Error::from)?.map_err(|error| match error
            .get_ref()
            .and_then(|cause| cause.downcast_ref())
        {
            Some(rustls::Error::InvalidCertificate(_)) => Failure::from(Reason::Certificate),
            _ => error.into(),
        })?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(HTTP2);
        self.speak(Box::new(stream), is_http2).await
    }

    async fn speak(&self, stream: Box<dyn Stream>, is_http2: bool) -> Result<Sender, Failure> {
        let (stream, place) =
            (TokioIo::new(stream), self.target.proxy.sockets.try_acquire().map_err(|_| Reason::Limit)?);
        if is_http2 {
            let mut client = http2::Builder::new(TokioExecutor::new());
            let (sender, connection) = client.max_header_list_size(LONGEST_HEAD as u32).handshake(stream).await?;
            tokio::spawn(async move { drop((connection.await, place)) });
            return Ok(Sender::Http2(sender));
        }
        let mut client = http1::Builder::new();
        client.preserve_header_case(true).max_headers(MOST_HEADERS);
        client.allow_obsolete_multiline_headers_in_responses(true).allow_spaces_after_header_name_in_responses(true);
        let (sender, connection) = client.handshake(stream).await?;
        tokio::spawn(async move { drop((connection.with_upgrades().await, place)) });
        Ok(Sender::Http1(sender))
    }
}

fn target_of(uri: &Uri) -> &str {
    uri.path_and_query().map_or("/", |it| it.as_str())
}

fn with_authority(uri: &Uri, scheme: &str, authority: &str) -> io::Result<Uri> {
    Uri::builder().scheme(scheme).authority(authority).path_and_query(target_of(uri)).build().map_err(io::Error::other)
}

fn as_http2(mut request: Request<Body>, is_tls: bool) -> io::Result<Request<Body>> {
    if request.version() != Version::HTTP_2 {
        let host = request.headers_mut().remove(HOST);
        if let Some(host) = host.as_ref().and_then(|host| host.to_str().ok()) {
            *request.uri_mut() = with_authority(request.uri(), if is_tls { "https" } else { "http" }, host)?;
        }
        *request.version_mut() = Version::HTTP_2;
    }
    Ok(request)
}

fn as_http1(request: Request<Body>) -> io::Result<Request<Body>> {
    if request.version() != Version::HTTP_2 {
        return Ok(request);
    }
    let (mut head, body) = request.into_parts();
    let value = |bytes: &[u8]| HeaderValue::from_bytes(bytes).map_err(io::Error::other);
    let mut headers = HeaderMap::new();
    if let Some(authority) = head.uri.authority() {
        headers.insert(HOST, value(authority.as_str().as_bytes())?);
    }
    let cookies: Vec<_> = head.headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    let cookie = (cookies.len() > 1).then(|| value(&cookies.join(&b"; "[..]))).transpose()?;
    headers.extend(head.headers);
    if let Some(cookie) = cookie {
        headers.insert(COOKIE, cookie);
    }
    if !body.is_end_stream() && !headers.contains_key(CONTENT_LENGTH) {
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    (head.uri, head.headers) = (target_of(&head.uri).parse().map_err(io::Error::other)?, headers);
    head.version = Version::HTTP_11;
    Ok(Request::from_parts(head, body))
}
