//! Notes a turn's traffic with the agent.

use bytes::Bytes;

use super::excerpt::Excerpt;
use super::record::{Recording, StepRecord, Traffic, weigh};
use crate::agent::Tap;
use crate::mapping::{Frame, Outgoing, Reply, Scope, Step};
use crate::task::Saved;

impl Tap for Recording {
    fn entered(&self, step: &Step, scope: &Scope, saved: &Saved) {
        self.change(|record, _| {
            let is_first = record.steps.is_empty();
            if is_first && let Ok(variables) = scope.variables() {
                let each =
                    variables.entries().map(|(name, it)| (name.into(), Excerpt::of(it.source())));
                record.variables = each.collect();
            }
            let known = record.steps.iter().position(|known| known.name == step.name);
            let position = known.unwrap_or_else(|| {
                let (name, rules) = (step.name.clone(), step.written.clone());
                record.steps.push(StepRecord { name, hits: vec![0; rules.len()], rules });
                record.steps.len() - 1
            });
            if let Some(turn) = &mut record.turn {
                let has_saved = !is_first && !saved.all.is_empty_container();
                (turn.step, turn.saved) =
                    (position, has_saved.then(|| Excerpt::of(saved.all.source())));
            }
        });
    }

    fn sent(&self, request: &Outgoing) {
        self.change(|record, at| {
            let mut body = Excerpt::default();
            request.body().iter().for_each(|piece| body.push(piece));
            let mut headers = record.censor_headers(request.headers());
            let target = record.censor_target(request.uri());
            let line = (request.method().clone(), record.agent_origin.clone() + &target);
            let Some(turn) = &mut record.turn else { return };
            let added =
                turn.forwarded.iter().filter(|(name, _)| !request.headers().contains_key(name));
            headers.extend(added.cloned());
            let (step, saved) = (turn.step, turn.saved.take());
            let bodies = body.start().len() + saved.as_ref().map_or(0, |saved| saved.start().len());
            let bytes = bodies + target.len() + weigh(&headers);
            record.traffic.push((at, Traffic::Sent { step, line, headers, body, saved }), bytes);
        });
    }

    fn replied(&self, reply: &Reply) {
        self.change(|record, at| {
            let (step, headers) = (record.step(), record.censor_headers(&reply.headers));
            let bytes = weigh(&headers);
            record
                .traffic
                .push((at, Traffic::Replied { step, status: reply.status, headers }), bytes);
        });
    }

    fn received(&self, frame: &Frame, rules: &[usize]) {
        self.change(|record, at| {
            let name = frame.event.as_ref().filter(|name| name.len() <= 1024);
            let event = name.map(|name| String::from_utf8_lossy(name).into_owned());
            let (step, body, rules) = (record.step(), Excerpt::of(&frame.text), rules.to_vec());
            if let Some(StepRecord { hits, .. }) = record.steps.get_mut(step) {
                rules.iter().for_each(|&rule| hits[rule] += 1);
            }
            let bytes = body.start().len() + name.map_or(0, Bytes::len);
            let frame = Traffic::Frame { step, event, closed: frame.closed, body, rules };
            record.traffic.push((at, frame), bytes);
        });
    }
}
