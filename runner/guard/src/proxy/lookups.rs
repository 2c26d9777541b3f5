//! The sandbox's resolver. It passes on the names that are allowed, and says of all others that they do not exist.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use hickory_proto::op::{Edns, Message, MessageType, OpCode, Query, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};
use hole_compiler::value::{Host, HostName};
use hole_compiler::verdict::{Outcome, Reason, Verdict};
use tokio::net::{TcpListener, UdpSocket};
use tokio::time::timeout;

use super::outbound::accept;
use super::resolver::{self, LARGEST_DATAGRAM, PATIENCE, SHORT_PATIENCE};
use super::state::Proxy;

/// The sandbox has no IPv6, and HTTPS records carry keys with which a client would hide the TLS name.
const WITHHELD: [RecordType; 3] = [RecordType::AAAA, RecordType::HTTPS, RecordType::SVCB];
const MOST_NOTED: usize = 2;
const IDLE: Duration = Duration::from_secs(30);

pub async fn serve_datagrams(proxy: &'static Proxy, socket: UdpSocket) -> Result<()> {
    let (socket, mut room) = (Arc::new(socket), [0; 4096]);
    loop {
        // Past the limit the kernel's queue fills, and the journal counts what that drops.
        let place = proxy.lookups.acquire().await?;
        let Ok((length, client)) = socket.recv_from(&mut room).await else { continue };
        let (socket, question) = (socket.clone(), room[..length].to_vec());
        if proxy.lookups.available_permits() == 0 {
            proxy.journal.wake();
        }
        tokio::spawn(async move {
            if let Some(answer) = answer(proxy, &question, false).await {
                let _ = socket.send_to(&answer, client).await;
            }
            drop(place);
        });
    }
}

pub async fn serve_streams(proxy: &'static Proxy, listener: TcpListener) -> Result<()> {
    loop {
        let mut client = accept(&listener).await;
        let place = proxy.lookups.acquire().await?;
        tokio::spawn(async move {
            while let Ok(Ok(question)) = timeout(IDLE, resolver::read_message(&mut client)).await
                && let Some(answer) = answer(proxy, &question, true).await
                && let Ok(Ok(())) = timeout(IDLE, resolver::write_message(&mut client, &answer)).await
            {}
            drop(place);
        });
    }
}

async fn answer(proxy: &'static Proxy, question: &[u8], over_tcp: bool) -> Option<Vec<u8>> {
    let question = Message::from_vec(question).ok().filter(|it| it.metadata.message_type == MessageType::Query)?;
    let mut answer = Message::response(question.metadata.id, question.metadata.op_code);
    answer.metadata.recursion_desired = question.metadata.recursion_desired;
    answer.metadata.recursion_available = true;
    answer.metadata.response_code = match question.queries.as_slice() {
        [query] if question.metadata.op_code == OpCode::Query => {
            answer.add_query(query.clone());
            let code = resolve(proxy, query, over_tcp, &mut answer).await;
            note_answer(proxy, query, &answer);
            code
        }
        _ => ResponseCode::NotImp,
    };
    if question.edns.is_some() {
        let mut edns = Edns::new();
        edns.set_max_payload(LARGEST_DATAGRAM);
        answer.set_edns(edns);
    }
    let whole = answer.to_vec().ok()?;
    if over_tcp || whole.len() <= question.max_payload().into() { Some(whole) } else { answer.truncate().to_vec().ok() }
}

/// With no filter, connections are recorded by their address. This says which names share one, for `hole learn`.
fn note_answer(proxy: &Proxy, query: &Query, answer: &Message) {
    for address in resolver::addresses(answer).take(if proxy.policy().matcher.unrestricted { MOST_NOTED } else { 0 }) {
        let (protocol, name) = (Some("dns".into()), spelled(query));
        proxy.note(Verdict { verdict: Outcome::Allowed, protocol, name, address: Some(address), ..Verdict::default() });
    }
}

/// `None` for a name with a dot or anything odd inside a label.
fn spelled(query: &Query) -> Option<String> {
    let is_plain = |label: &&[u8]| label.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte));
    let labels: Option<Vec<_>> = query.name.iter().map(|label| Some(label).filter(is_plain)).collect();
    String::from_utf8(labels?.join(&b'.').to_ascii_lowercase()).ok().filter(|name| !name.is_empty())
}

async fn resolve(proxy: &'static Proxy, query: &Query, over_tcp: bool, answer: &mut Message) -> ResponseCode {
    let (policy, spelled) = (proxy.policy(), spelled(query));
    let name = spelled.as_deref().and_then(|it| it.parse::<HostName>().ok());
    let host = name.clone().map(Host::Exact);
    let (judged, entry) = match &host {
        Some(host) => policy.matcher.judge(host, None),
        None if policy.matcher.unrestricted => (Ok(()), None),
        None => (Err(Reason::Unlisted), None),
    };
    let is_withheld = WITHHELD.contains(&query.query_type);
    let verdict = Verdict {
        verdict: if judged.is_ok() { Outcome::Allowed } else { Outcome::Denied },
        protocol: Some("dns".into()),
        name: spelled.or(Some("?".into())),
        entry,
        reason: judged.err(),
        ..Verdict::default()
    };
    // Most programs ask for two types at once, which is one attempt.
    proxy.journal.note_once(verdict, judged.is_err() && !is_withheld);
    if judged.is_err() {
        return ResponseCode::NXDomain;
    } else if is_withheld {
        return ResponseCode::NoError;
    }
    let mut make_up = |address: std::net::Ipv4Addr| {
        let record = Record::from_rdata(query.name.clone(), 0, RData::A(address.into()));
        answer.add_answers((query.query_type == RecordType::A).then_some(record));
        ResponseCode::NoError
    };
    if let (Some(name), Some(_)) = (&name, host.and_then(|host| policy.matcher.host_entry(&host))) {
        proxy.book().learn(&policy.matcher, name, policy.host_alias);
        return make_up(policy.host_alias);
    }
    let proxied = name
        .as_ref()
        .filter(|it| query.query_type == RecordType::A && policy.upstream_for(Some(it), None, None).is_some());
    if let Some((name, (address, is_due))) = proxied.and_then(|name| Some((name, proxy.book().stand_in(name)?))) {
        // The resolver may have been away only for a moment. Where there is none, nobody waits for it.
        if is_due {
            tokio::spawn(resolver::look_up(proxy, name.clone(), PATIENCE));
        }
        return make_up(address);
    }
    let patience = if proxied.is_some() { SHORT_PATIENCE } else { PATIENCE };
    let recalled = name.as_ref().filter(|_| query.query_type == RecordType::A).and_then(|name| {
        let answer = policy.answers.recall(name, Instant::now())?;
        resolver::learn(proxy, &policy, name, &answer);
        Some(answer)
    });
    let found = match recalled {
        None => resolver::ask(proxy, name.as_ref(), query.clone(), over_tcp, patience).await,
        recalled => recalled,
    };
    let is_resolved =
        found.as_ref().is_some_and(|it| it.metadata.truncation || resolver::addresses(it).next().is_some());
    if let Some(address) = proxied.filter(|_| !is_resolved).and_then(|name| proxy.book().add_stand_in(name)) {
        return make_up(address);
    }
    let Some(found) = found else { return ResponseCode::ServFail };
    let is_shown = |record: &Record| !WITHHELD.contains(&record.record_type());
    answer.add_answers(found.answers.into_iter().filter(is_shown));
    answer.add_authorities(found.authorities.into_iter().filter(is_shown));
    answer.metadata.truncation = found.metadata.truncation;
    found.metadata.response_code
}
