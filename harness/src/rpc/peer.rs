//! Puts each call on the timeline, from its start to its response, its failure or its being given up.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use bytes::Bytes;
use model::{
    Method,
    timeline::{CallEnd, CallError, CallId, Cause, Direction, EventKind, Evidence, ProcessId, Size},
};
use pulumi_stress_proto::{Bag, Carrier, detail, rpc};
use recorder::{Measured, Recorder};
use serde_json::{Map, Value};
use tonic::{Code, Status};

use super::{CallFailure, Connection, ResponseRules, Rpc, log::LoggedCall};

/// How many failed or stuck requests are saved for each process.
const SAVED_REQUESTS: usize = 3;

/// The traffic with one process, both ways.
pub struct Traffic {
    pub process: ProcessId,
    pub recorder: Recorder,
    response_rules: Arc<ResponseRules>,
    saved_requests: AtomicU32,
}

/// A process that we can call.
pub struct Peer {
    pub traffic: Arc<Traffic>,
    pub connection: Connection,
}

/// A request that is encoded and measured once, however often it is sent.
pub struct Encoded<Q> {
    request: Q,
    frame: Bytes,
    measured: Measured,
}

impl Peer {
    pub fn encode<Q: Carrier>(&self, request: Q) -> Encoded<Q> {
        Encoded { frame: Connection::frame(&request), measured: self.traffic.recorder.measure(&request), request }
    }

    pub async fn call<Q: Carrier, A: Carrier + Default>(
        &self,
        rpc: Rpc<Q, A>,
        urn: Option<&Arc<str>>,
        request: &Q,
    ) -> Result<A, CallFailure> {
        self.send(rpc, urn, (request, self.traffic.recorder.measure(request)), Connection::frame(request)).await
    }

    pub async fn call_encoded<Q: Carrier, A: Carrier + Default>(
        &self,
        rpc: Rpc<Q, A>,
        urn: Option<&Arc<str>>,
        Encoded { request, frame, measured }: &Encoded<Q>,
    ) -> Result<A, CallFailure> {
        self.send(rpc, urn, (request, measured.clone()), frame.clone()).await
    }

    async fn send<Q: Carrier, A: Carrier + Default>(
        &self,
        rpc: Rpc<Q, A>,
        urn: Option<&Arc<str>>,
        request: (&Q, Measured),
        frame: Bytes,
    ) -> Result<A, CallFailure> {
        let message = request.0;
        let exchange = async {
            let logged =
                LoggedCall::start(&self.traffic.recorder, self.traffic.process, rpc.path, message).map(Box::new);
            let response = self.connection.unary(rpc.path, frame).await.and_then(|response| {
                A::decode(response).map_err(|error| CallFailure::garbled(format!("the response is corrupt ({error})")))
            });
            if let Some(logged) = logged {
                logged.end(response.as_ref().map_err(|failure| &failure.status));
            }
            response
        };
        self.traffic.observe(Direction::To, rpc.method, urn, request, rpc.tolerates, exchange).await
    }
}

impl Traffic {
    pub fn new(recorder: &Recorder, response_rules: &Arc<ResponseRules>) -> Arc<Self> {
        let (process, recorder, response_rules) = (recorder.new_process_id(), recorder.clone(), response_rules.clone());
        Arc::new(Self { process, recorder, response_rules, saved_requests: AtomicU32::new(0) })
    }

    /// Responds to a call that the process made.
    pub async fn respond<Q: Carrier, A: Carrier>(
        &self,
        method: Method,
        urn: Option<&Arc<str>>,
        request: &Q,
        work: impl Future<Output = Result<A, Status>>,
    ) -> Result<A, Status> {
        let work = async { work.await.map_err(|status| CallFailure::new(Cause::Refused, status)) };
        let request = (request, self.recorder.measure(request));
        self.observe(Direction::From, method, urn, request, |_| false, work).await.map_err(|failure| failure.status)
    }

    async fn observe<Q: Carrier, A: Carrier>(
        &self,
        direction: Direction,
        method: Method,
        urn: Option<&Arc<str>>,
        (request, (size, malformed)): (&Q, Measured),
        tolerates: fn(&Status) -> bool,
        exchange: impl Future<Output = Result<A, CallFailure>>,
    ) -> Result<A, CallFailure> {
        let id = self.recorder.start_call(self.process, direction, method, urn.cloned(), request, size);
        let mut call = OpenCall { traffic: self, id, direction, method, urn, request, ended: false };
        let changes = self.response_rules.override_for(method, urn.map(|urn| &**urn));
        let response = match (malformed, changes.failure()) {
            (Some(malformed), _) => Err(CallFailure::garbled(malformed)),
            (_, Some(status)) => Err(CallFailure::new(Cause::Refused, status)),
            _ => exchange.await,
        };
        if changes.withheld {
            let text = format!("the scenario's `answers` withheld the response to {method}");
            self.recorder.record(EventKind::Note { text });
        }
        changes.hold().await;

        let mut response = response.and_then(|response| {
            self.recorder.end_call(id, method, &response).map(|()| response).map_err(CallFailure::garbled)
        });
        match &mut response {
            Ok(_) => call.ended = true,
            Err(failure) => {
                if failure.cause == Cause::Refused && tolerates(&failure.status) {
                    failure.cause = Cause::Tolerated;
                }
                call.fail(failure.cause, failure.status.code(), describe(&failure.status));
            }
        }
        response
    }
}

struct OpenCall<'a, Q: Carrier> {
    traffic: &'a Traffic,
    id: CallId,
    direction: Direction,
    method: Method,
    urn: Option<&'a Arc<str>>,
    request: &'a Q,
    ended: bool,
}

impl<Q: Carrier> OpenCall<'_, Q> {
    fn fail(&mut self, cause: Cause, code: Code, message: String) {
        self.ended = true;
        if self.direction == Direction::To && self.is_worth_saving(cause) {
            self.save_request();
        }
        let error = Some(Box::new(CallError { code: format!("{code:?}"), message, cause }));
        self.traffic.recorder.record(EventKind::CallEnded(CallEnd { call: self.id, response: Size::default(), error }));
    }

    /// The oldest calls that a stuck process was serving, or else the first that failed.
    fn is_worth_saving(&self, cause: Cause) -> bool {
        let process = self.traffic.process;
        let was_stuck_in = self.traffic.recorder.with_history(|history| {
            let halt = history.halts.iter().find(|halt| halt.stuck.process == Some(process))?;
            Some(halt.pending_calls_of(process).take(SAVED_REQUESTS).any(|(_, start)| start.call == self.id))
        });
        was_stuck_in.unwrap_or_else(|| {
            !matches!(cause, Cause::Tolerated | Cause::Abandoned)
                && (self.traffic.saved_requests.fetch_add(1, Ordering::Relaxed) as usize) < SAVED_REQUESTS
        })
    }

    fn save_request(&self) {
        let recorder = &self.traffic.recorder;
        let mut bags = Map::new();
        self.request.each_bag(&mut |field, bag| {
            let tree = Bag::from(bag.clone()).decode().map_or_else(|error| error.to_string().into(), Value::from);
            bags.insert(field.to_owned(), tree);
        });
        let mut request = serde_json::json!({ "method": self.method, "urn": self.urn });
        request["request"] = bags.into();
        recorder.mask_tree(&mut request["request"]);
        let file = recorder.save_evidence(&format!("{}-request.json", self.method), &format!("{request:#}\n"));
        let title = format!("{} request", self.method);
        recorder.record(EventKind::Evidence(Evidence {
            process: self.traffic.process,
            title,
            lines: Vec::new(),
            site: None,
            method: None,
            request: Some(self.id),
            file,
        }));
    }
}

impl<Q: Carrier> Drop for OpenCall<'_, Q> {
    fn drop(&mut self) {
        if !self.ended {
            self.fail(Cause::Abandoned, Code::Cancelled, "the caller stopped waiting".into());
        }
    }
}

/// A status's message, with what its details add.
pub fn describe(status: &Status) -> String {
    let mut lines = vec![status.message().to_owned()];
    lines.extend(detail::<rpc::ErrorCause>(status).map(|cause| cause.message));
    lines.extend(detail::<rpc::ErrorResourceInitFailed>(status).into_iter().flat_map(|partial| partial.reasons));
    for error in detail::<rpc::InputPropertiesError>(status).into_iter().flat_map(|inputs| inputs.errors) {
        lines.push(format!("{}: {}", error.property_path, error.reason));
    }
    for key in detail::<rpc::ConfigureErrorMissingKeys>(status).into_iter().flat_map(|config| config.missing_keys) {
        lines.push(format!("missing configuration {}: {}", key.name, key.description));
    }
    lines.dedup();
    lines.join("\n")
}
