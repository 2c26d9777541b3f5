//! Remembers answers for as long as they say. dnsmasq cannot, since it opens no address for an answer from its cache.
//! These belong to one policy, under whose rules their addresses stay open.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::RecordType;
use hole_compiler::value::HostName;

use crate::mutex::locked;

const MOST: usize = 1024;
const LONGEST_SECONDS: u32 = 60;
const MOST_RECORDS: usize = 32;

#[derive(Default)]
pub struct Answers(Mutex<HashMap<HostName, (Instant, Message)>>);

impl Answers {
    /// Only one that has addresses is kept: a name that is missing may be about to be made.
    pub fn keep(&self, name: &HostName, answer: &Message, now: Instant) {
        let is_plain = |kind| matches!(kind, RecordType::A | RecordType::CNAME);
        let (records, about) = (&answer.answers, &answer.metadata);
        if about.response_code == ResponseCode::NoError
            && !about.truncation
            && records.len() <= MOST_RECORDS
            && records.iter().all(|it| is_plain(it.record_type()))
            && records.iter().any(|it| it.record_type() == RecordType::A)
        {
            let (mut all, mut short) = (locked(&self.0), Message::response(about.id, about.op_code));
            if all.len() >= MOST {
                all.clear();
            }
            short.add_answers(records.iter().cloned());
            all.insert(name.clone(), (now, short));
        }
    }

    pub fn recall(&self, name: &HostName, now: Instant) -> Option<Message> {
        let (since, mut answer) = locked(&self.0).get(name)?.clone();
        let age = u32::try_from(now.duration_since(since).as_secs()).ok()?;
        for record in &mut answer.answers {
            record.ttl = record.ttl.min(LONGEST_SECONDS).checked_sub(age).filter(|left| *left > 0)?;
        }
        Some(answer)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use hickory_proto::op::OpCode;
    use hickory_proto::rr::{Name, RData, Record, rdata};

    use super::*;

    #[test]
    fn an_answer_lasts_as_long_as_its_shortest_record_and_at_most_a_minute() {
        let (name, start) = ("a.example".parse().unwrap(), Instant::now());
        let left = |lifetimes: &[u32], age| {
            let (answers, mut answer) = (Answers::default(), Message::response(1, OpCode::Query));
            let record = |ttl: &u32| Record::from_rdata(Name::root(), *ttl, RData::A(rdata::A::new(192, 0, 2, 1)));
            answer.add_answers(lifetimes.iter().map(record));
            answers.keep(&name, &answer, start);
            answers.recall(&name, start + Duration::from_secs(age)).map(|it| it.answers[0].ttl)
        };
        assert_eq!([left(&[9, 5], 4), left(&[9, 5], 5)], [Some(5), None]);
        assert_eq!([left(&[3600], 59), left(&[3600], 60)], [Some(1), None]);
        assert_eq!([left(&[0], 0), left(&[], 0)], [None, None]);
    }
}
