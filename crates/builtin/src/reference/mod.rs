//! A provider that keeps every promise of the protocol, until a fault is asked for.

mod config;
mod diff;
mod group;
mod schema;
mod store;
mod thing;

use std::{future::ready, sync::Arc};

use model::Method;
use parking_lot::Mutex;
use pulumi_stress_proto::{
    Bag,
    rpc::{resource_provider_server::ResourceProvider, *},
};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use self::{config::Config, store::Store};
use super::{
    bags,
    faults::{self, Call, Faults, Reply, Session, Triggered},
    server::{self, Handled},
};

pub struct Reference {
    /// The environment's faults. Those of the configuration come after them.
    faults: Faults,
    session: Mutex<Session>,
    package: Mutex<Option<ParameterizeResponse>>,
    configured: Mutex<Option<Arc<Configured>>>,
}

struct Configured {
    config: Config,
    store: Store,
}

impl Reference {
    pub async fn start(faults: Faults, engine: Option<String>) -> Result<Self, Status> {
        let provider =
            Self { faults, session: Mutex::default(), package: Mutex::default(), configured: Mutex::default() };
        provider.connect_to_engine(&engine.unwrap_or_default())?;
        provider.plain(Call::of(faults::START), ()).await?;
        Ok(provider)
    }

    fn connect_to_engine(&self, engine: &str) -> Result<(), Status> {
        if !engine.is_empty() {
            self.session.lock().engine = Some(server::dial(engine)?);
        }
        Ok(())
    }

    /// Serves one call by `work`, with its cost and its faults around it.
    async fn handle<T: Reply, Work: Future<Output = Result<T, Status>>>(
        &self,
        call: Call<'_>,
        work: impl FnOnce(&Triggered) -> Work,
    ) -> Handled<T> {
        let configured = self.configured.lock().clone();
        let config = configured.as_ref().map(|configured| &configured.config);
        let session = self.session.lock().clone();
        let triggered = Triggered::among([&self.faults].into_iter().chain(config.map(|config| &config.faults)), &call);
        if let Some(config) = config.filter(|_| !matches!(call.method, Method::Configure | Method::Cancel)) {
            faults::burn(config.cpu).await;
            faults::wait(config.latency, &call, &session).await?;
        }
        triggered.before(&call, &session).await?;
        let mut reply = work(&triggered).await?;
        triggered.after(&call, &mut reply)?;
        Ok(Response::new(reply))
    }

    async fn plain<T: Reply>(&self, call: Call<'_>, reply: T) -> Handled<T> {
        self.handle(call, |_| ready(Ok(reply))).await
    }

    async fn stored<T: Reply>(
        &self,
        call: Call<'_>,
        work: impl FnOnce(&Store, &Triggered) -> Result<T, Status>,
    ) -> Handled<T> {
        let early = || Status::failed_precondition(format!("{} came before Configure", call.method));
        let configured = self.configured.lock().clone().ok_or_else(early)?;
        self.handle(call, |triggered| ready(work(&configured.store, triggered))).await
    }
}

#[tonic::async_trait]
impl ResourceProvider for Reference {
    async fn handshake(&self, request: Request<ProviderHandshakeRequest>) -> Handled<ProviderHandshakeResponse> {
        self.connect_to_engine(&request.get_ref().engine_address)?;
        self.plain(Call::of(Method::Handshake), server::handshake()).await
    }

    async fn attach(&self, request: Request<PluginAttach>) -> Handled<()> {
        self.connect_to_engine(&request.get_ref().address)?;
        self.plain(Call::of(Method::Attach), ()).await
    }

    async fn get_plugin_info(&self, _: Request<()>) -> Handled<PluginInfo> {
        self.plain(Call::of(Method::GetPluginInfo), server::plugin_info()).await
    }

    async fn parameterize(&self, request: Request<ParameterizeRequest>) -> Handled<ParameterizeResponse> {
        let package = server::parameterized(request.get_ref())?;
        *self.package.lock() = Some(package.clone());
        self.plain(Call::of(Method::Parameterize), package).await
    }

    async fn get_schema(&self, _: Request<GetSchemaRequest>) -> Handled<GetSchemaResponse> {
        let schema = schema::text(self.package.lock().as_ref());
        self.plain(Call::of(Method::GetSchema), GetSchemaResponse { schema }).await
    }

    async fn check_config(&self, request: Request<CheckRequest>) -> Handled<CheckResponse> {
        let CheckRequest { urn, news, .. } = request.into_inner();
        let failures = Config::read(&bags::decoded(&news.clone().into())?).err().into_iter().collect();
        self.plain(Call::about(Method::CheckConfig, &urn, &news), CheckResponse { inputs: news.clone(), failures })
            .await
    }

    async fn diff_config(&self, request: Request<DiffRequest>) -> Handled<DiffResponse> {
        let DiffRequest { urn, olds, old_inputs, news, .. } = request.into_inner();
        let changes = diff::between(&old_inputs.or(olds).into(), &news.clone().into(), "region")?;
        self.plain(Call::about(Method::DiffConfig, &urn, &news), changes).await
    }

    async fn configure(&self, request: Request<ConfigureRequest>) -> Handled<ConfigureResponse> {
        let request = request.get_ref();
        let config = Config::of(request)?;
        let store = Store::open(config.state_dir.clone())?;
        config.existing.iter().try_for_each(|(id, inputs)| thing::seed(&store, id, inputs))?;
        *self.configured.lock() = Some(Arc::new(Configured { config, store }));
        // An attached provider serves one deployment after another, and each ends with Cancel.
        self.session.lock().cancelled = CancellationToken::new();
        self.plain(Call::about(Method::Configure, request.urn(), &request.args), server::configured()).await
    }

    async fn check(&self, request: Request<CheckRequest>) -> Handled<CheckResponse> {
        let request = request.get_ref();
        let call = Call::about(Method::Check, &request.urn, &request.news);
        self.handle(call, |triggered| ready(thing::check(request, triggered))).await
    }

    async fn diff(&self, request: Request<DiffRequest>) -> Handled<DiffResponse> {
        let request = request.get_ref();
        let call = Call::about(Method::Diff, &request.urn, &request.news);
        self.handle(call, |triggered| ready(thing::diff(request, triggered))).await
    }

    async fn create(&self, request: Request<CreateRequest>) -> Handled<CreateResponse> {
        let request @ &CreateRequest { preview, timeout, .. } = request.get_ref();
        let call = Call { preview, timeout, ..Call::about(Method::Create, &request.urn, &request.properties) };
        self.stored(call, |store, triggered| thing::create(store, request, triggered)).await
    }

    async fn read(&self, request: Request<ReadRequest>) -> Handled<ReadResponse> {
        let request @ &ReadRequest { timeout, .. } = request.get_ref();
        let call = Call { timeout, ..Call::about(Method::Read, &request.urn, &request.properties) };
        self.stored(call, |store, triggered| thing::read(store, request, triggered)).await
    }

    async fn update(&self, request: Request<UpdateRequest>) -> Handled<UpdateResponse> {
        let request @ &UpdateRequest { preview, timeout, .. } = request.get_ref();
        let call = Call { preview, timeout, ..Call::about(Method::Update, &request.urn, &request.news) };
        self.stored(call, |store, triggered| thing::update(store, request, triggered)).await
    }

    async fn delete(&self, request: Request<DeleteRequest>) -> Handled<()> {
        let request @ &DeleteRequest { timeout, .. } = request.get_ref();
        let call = Call { timeout, ..Call::about(Method::Delete, &request.urn, &request.properties) };
        self.stored(call, |store, triggered| thing::delete(store, request, triggered)).await
    }

    async fn invoke(&self, request: Request<InvokeRequest>) -> Handled<InvokeResponse> {
        let InvokeRequest { tok, args, .. } = request.into_inner();
        if !tok.ends_with(":index:echo") {
            return Err(Status::invalid_argument(format!("there is no function {tok}")));
        }
        let result = InvokeResponse { r#return: Bag::from(args.clone()).field(), failures: Vec::new() };
        self.plain(Call::about(Method::Invoke, &tok, &args), result).await
    }

    async fn construct(&self, request: Request<ConstructRequest>) -> Handled<ConstructResponse> {
        let request = request.get_ref();
        self.handle(Call::about(Method::Construct, &request.name, &request.inputs), |_| group::construct(request)).await
    }

    async fn cancel(&self, _: Request<()>) -> Handled<()> {
        let cancelled = self.session.lock().cancelled.clone();
        cancelled.cancel();
        self.plain(Call::of(Method::Cancel), ()).await
    }
}
