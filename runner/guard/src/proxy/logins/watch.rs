//! The answer to any other request to a provider: it must neither give new tokens nor repeat known ones.

use hole_compiler::matcher::login::Flow;
use hole_compiler::value::HostName;
use hyper::Response;
use hyper::body::Body as _;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};

use super::{LONGEST_BODY, body};
use crate::proxy::inspect::Body;
use crate::proxy::outbound::Failure;
use crate::proxy::scrub::{self, Scrubber};

/// These are not held back.
const STREAMS: [&str; 4] = ["event-stream", "grpc", "ndjson", "jsonl"];

#[derive(Default)]
pub struct Watch<'a> {
    flows: Vec<&'a Flow>,
    /// The flow whose token endpoint is on this host.
    issuer: Option<&'a Flow>,
    scrubber: Option<Scrubber>,
}

impl<'a> Watch<'a> {
    pub(super) fn expect_no_tokens(&mut self, flow: &'a Flow, name: &HostName) {
        self.flows.push(flow);
        self.issuer = self.issuer.or((flow.token_endpoint.host == *name).then_some(flow));
    }

    pub(super) fn search_for(&mut self, scrubber: Option<Scrubber>, comes_first: bool) {
        let both = if comes_first { [scrubber, self.scrubber.take()] } else { [self.scrubber.take(), scrubber] };
        self.scrubber = both.into_iter().flatten().reduce(|first, later| first.then(Some(later)));
    }

    pub fn scrubber(&self) -> Option<Scrubber> {
        self.scrubber.clone()
    }

    /// In this order, since text that a sandbox has stored as a token could have a field's name scrubbed away.
    pub async fn over(self, mut answer: Response<Body>) -> Result<Response<Body>, Failure> {
        self.check(&mut answer).await?;
        match self.scrubber {
            Some(scrubber) => Ok(scrub::answer(answer, scrubber).await?),
            None => Ok(answer),
        }
    }

    async fn check(&self, answer: &mut Response<Body>) -> Result<(), Failure> {
        let kind =
            answer.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default().to_lowercase();
        if self.flows.is_empty() || STREAMS.iter().any(|it| kind.contains(it)) || answer.body().is_end_stream() {
            return Ok(());
        }
        let is_object = |start: &[u8]| start.iter().find(|it| !it.is_ascii_whitespace()).is_none_or(|it| *it == b'{');
        let is_packed = answer.headers().contains_key(CONTENT_ENCODING);
        let is_read_anyway = self.issuer.is_some() || kind.contains("urlencoded") || is_packed;
        let text = body::peek_if(answer.body_mut(), LONGEST_BODY, |start| is_read_anyway || is_object(start)).await?;
        match (text.and_then(|text| body::inflated(answer.headers(), text)), self.issuer) {
            (Some(text), _) => Ok(self.flows.iter().try_for_each(|flow| flow.check_answer(&text))?),
            (None, Some(flow)) if kind.contains("json") => Err(flow.unreadable("so long an answer").into()),
            (None, _) => Ok(()),
        }
    }
}
