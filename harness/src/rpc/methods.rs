//! The methods that the engine calls, each with its types and the errors that the protocol allows it.

use std::marker::PhantomData;

use model::Method;
use pulumi_stress_proto::rpc::*;
use tonic::{Code, Status};

pub struct Rpc<Request, Response> {
    pub method: Method,
    pub path: &'static str,
    pub tolerates: fn(&Status) -> bool,
    types: PhantomData<fn(Request) -> Response>,
}

impl<Request, Response> Clone for Rpc<Request, Response> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Request, Response> Copy for Rpc<Request, Response> {}

impl<Request, Response> Rpc<Request, Response> {
    const fn new(method: Method, path: &'static str) -> Self {
        Self { method, path, tolerates: |_| false, types: PhantomData }
    }

    /// The same method, where such errors are no fault.
    pub const fn tolerating(self, tolerates: fn(&Status) -> bool) -> Self {
        Self { tolerates, ..self }
    }

    const fn optional(self) -> Self {
        self.tolerating(|status| status.code() == Code::Unimplemented)
    }
}

macro_rules! provider {
    ($method:ident) => {
        Rpc::new(Method::$method, concat!("/pulumirpc.ResourceProvider/", stringify!($method)))
    };
}

pub const HANDSHAKE: Rpc<ProviderHandshakeRequest, ProviderHandshakeResponse> = provider!(Handshake).optional();
pub const ATTACH: Rpc<PluginAttach, ()> = provider!(Attach);
pub const GET_PLUGIN_INFO: Rpc<(), PluginInfo> = provider!(GetPluginInfo);
pub const PARAMETERIZE: Rpc<ParameterizeRequest, ParameterizeResponse> = provider!(Parameterize);
pub const GET_SCHEMA: Rpc<GetSchemaRequest, GetSchemaResponse> = provider!(GetSchema);
pub const CHECK_CONFIG_2: Rpc<CheckConfigRequest, CheckConfigResponse> = provider!(CheckConfig2).optional();
pub const CHECK_CONFIG: Rpc<CheckRequest, CheckResponse> = provider!(CheckConfig).optional();
pub const DIFF_CONFIG: Rpc<DiffRequest, DiffResponse> = provider!(DiffConfig).optional();
pub const CONFIGURE: Rpc<ConfigureRequest, ConfigureResponse> = provider!(Configure);
pub const CHECK: Rpc<CheckRequest, CheckResponse> = provider!(Check);
pub const DIFF: Rpc<DiffRequest, DiffResponse> = provider!(Diff);
pub const CREATE: Rpc<CreateRequest, CreateResponse> = provider!(Create);
pub const READ: Rpc<ReadRequest, ReadResponse> = provider!(Read);
pub const UPDATE: Rpc<UpdateRequest, UpdateResponse> = provider!(Update);
pub const DELETE: Rpc<DeleteRequest, ()> = provider!(Delete);
pub const INVOKE: Rpc<InvokeRequest, InvokeResponse> = provider!(Invoke);
pub const CALL: Rpc<CallRequest, CallResponse> = provider!(Call);
pub const CONSTRUCT: Rpc<ConstructRequest, ConstructResponse> = provider!(Construct);
pub const CANCEL: Rpc<(), ()> = provider!(Cancel).optional();

pub const CALLBACK: Rpc<CallbackInvokeRequest, CallbackInvokeResponse> =
    Rpc::new(Method::Callback, "/pulumirpc.Callbacks/Invoke");
