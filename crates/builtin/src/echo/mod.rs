//! A stand-in for any provider. It keeps no state, and passes bags on undecoded unless it has something to add.

mod invent;
mod lookups;
mod names;
mod recorded;
mod respond;
mod settings;
mod types;

use std::{fs, path::Path, sync::OnceLock};

pub use lookups::stack_outputs;
use model::{
    Error,
    timeline::{StandIn, Subject},
    urn,
};
use parking_lot::Mutex;
use pulumi_stress_proto::{
    Bag,
    rpc::{resource_provider_server::ResourceProvider, *},
    special,
};
pub use recorded::Recorded;
use serde_json::{Map, Value, json};
use tonic::{Request, Response, Status};

use self::{
    settings::{Report, Settings},
    types::{Schema, Types},
};
use super::{
    bags,
    monitor::Component,
    server::{self, Handled},
};

/// Functions with which the Kubernetes SDKs have the provider run Helm or Kustomize. They give a list of objects.
const RENDERERS: [&str; 2] = ["kubernetes:helm:template", "kubernetes:kustomize:directory"];

#[derive(Default)]
pub struct Echo {
    settings: Settings,
    recorded: Recorded,
    types: Mutex<Types>,
    subscripts: OnceLock<lookups::Subscripts>,
    report: Report,
    /// From the provider's configuration.
    region: OnceLock<String>,
}

impl Echo {
    pub fn with_settings(file: &Path, read_log: &dyn Fn(&Path) -> Result<Recorded, Error>) -> Result<Self, Error> {
        let mut settings: Settings = read_json(file, "canned responses")?;
        let mut recorded = settings.log.as_deref().map(read_log).transpose()?.unwrap_or_default();
        settings.state.drain().for_each(|(urn, outputs)| recorded.add_resource(&urn, outputs));

        let schema: Option<Schema> = settings.schema.as_ref().map(|path| read_json(path, "a schema")).transpose()?;
        let types = Mutex::new(Types::new(schema, settings.sdks.take()));
        let report = Report::open(settings.report.as_deref())
            .map_err(|error| Error::Inconclusive(format!("cannot open the report of what is faked: {error}")))?;
        Ok(Self { settings, recorded, types, report, ..Self::default() })
    }

    /// The schema that it was given, or else one that declares the canned components.
    fn schema(&self) -> String {
        let components = &self.settings.components;
        let package = components.keys().next().and_then(|token| token.split(':').next()).unwrap_or("echo");
        let declare = |outputs: &Map<String, Value>| {
            let any = |key: &String| (key.clone(), json!({"$ref": "pulumi.json#/Any"}));
            json!({"isComponent": true, "properties": Map::from_iter(outputs.keys().map(any))})
        };
        let resources = components.iter().map(|(token, outputs)| (token.clone(), declare(outputs)));
        let given = self.settings.schema.as_ref().and_then(|path| fs::read_to_string(path).ok());
        given.unwrap_or_else(|| {
            json!({"name": package, "version": server::VERSION, "resources": Map::from_iter(resources)}).to_string()
        })
    }

    fn outputs(&self, urn: &str, inputs: Bag, kept: Map<String, Value>, hides: bool) -> Result<Bag, Status> {
        let (token, resource) = (urn::type_of(urn), Some((urn, urn::name_of(urn))));
        self.respond(respond::Request { subject: Subject::Resource, token, resource, inputs, kept, hides })
    }

    /// A canned result is the whole result.
    fn result(&self, token: &str, inputs: Bag) -> Result<Bag, Status> {
        let subject = Subject::Function;
        if let Some(canned) = self.settings.canned(subject, token) {
            self.report.tell(token, StandIn::CannedUsed { subject, token: token.into() });
            return Ok(Bag::encode(canned));
        }
        if token == "kubernetes:yaml:decode" {
            return decode_yaml(&inputs);
        }
        if RENDERERS.contains(&token) && self.recorded.call(token, &Map::new()).is_none() {
            let sample =
                Map::from_iter([("result".to_owned(), self.chart_objects(&inputs).unwrap_or_default().into())]);
            self.report.tell(token, StandIn::MadeUp { subject, token: token.into(), sample: sample.clone() });
            return Ok(Bag::encode(&sample));
        }
        self.respond(respond::Request { subject, token, resource: None, inputs, kept: Map::new(), hides: false })
    }

    /// No chart is fetched, so it has only the objects that the program looks up in it.
    fn chart_objects(&self, arguments: &Bag) -> Option<Vec<Value>> {
        let options = bags::property(arguments, "jsonOpts").ok()?;
        let options: Value = serde_json::from_str(special::revealed(&options).as_str()?).ok()?;
        Some(lookups::chart_objects(self.settings.program.as_ref()?, options["release_name"].as_str()?))
    }
}

fn read_json<T: serde::de::DeserializeOwned>(file: &Path, what: &str) -> Result<T, Error> {
    let bad = |cause: String| Error::BadInput(format!("cannot read {what} from {}: {cause}", file.display()));
    serde_json::from_slice(&fs::read(file).map_err(|error| bad(error.to_string()))?)
        .map_err(|error| bad(error.to_string()))
}

/// The Kubernetes SDKs' `ConfigFile` and `Chart` need their objects parsed before they can register anything.
///
/// `defaultNamespace` is not applied: only a cluster knows which kinds have a namespace.
fn decode_yaml(arguments: &Bag) -> Result<Bag, Status> {
    let text = bags::property(arguments, "text")?;
    let plain = special::revealed(&text).as_str().ok_or_else(|| Status::invalid_argument("`text` must be a string"))?;
    let objects = Value::from(yaml::manifest_objects(plain).map_err(Status::invalid_argument)?);
    bags::with(&Bag::default(), "result", if special::is_secret(&text) { special::secret(objects) } else { objects })
}

#[tonic::async_trait]
impl ResourceProvider for Echo {
    async fn handshake(&self, _: Request<ProviderHandshakeRequest>) -> Handled<ProviderHandshakeResponse> {
        Ok(Response::new(server::handshake()))
    }

    async fn attach(&self, _: Request<PluginAttach>) -> Handled<()> {
        Ok(Response::new(()))
    }

    async fn get_plugin_info(&self, _: Request<()>) -> Handled<PluginInfo> {
        Ok(Response::new(server::plugin_info()))
    }

    async fn parameterize(&self, request: Request<ParameterizeRequest>) -> Handled<ParameterizeResponse> {
        server::parameterized(request.get_ref()).map(Response::new)
    }

    async fn get_schema(&self, _: Request<GetSchemaRequest>) -> Handled<GetSchemaResponse> {
        Ok(Response::new(GetSchemaResponse { schema: self.schema() }))
    }

    async fn check_config(&self, request: Request<CheckRequest>) -> Handled<CheckResponse> {
        self.check(request).await
    }

    async fn diff_config(&self, request: Request<DiffRequest>) -> Handled<DiffResponse> {
        self.diff(request).await
    }

    async fn configure(&self, request: Request<ConfigureRequest>) -> Handled<ConfigureResponse> {
        let config = Bag::from(request.into_inner().args);
        if let Some(region) = ["region", "location"].iter().find_map(|key| config.get(key)?.as_str()) {
            self.region.get_or_init(|| region.to_owned());
        }
        Ok(Response::new(server::configured()))
    }

    async fn check(&self, request: Request<CheckRequest>) -> Handled<CheckResponse> {
        Ok(Response::new(CheckResponse { inputs: request.into_inner().news, failures: Vec::new() }))
    }

    async fn diff(&self, _: Request<DiffRequest>) -> Handled<DiffResponse> {
        Ok(Response::new(DiffResponse::default()))
    }

    async fn create(&self, request: Request<CreateRequest>) -> Handled<CreateResponse> {
        let CreateRequest { urn, name, properties, preview, .. } = request.into_inner();
        let properties = self.outputs(&urn, properties.into(), Map::new(), preview)?.field();
        let owner = self.owner(urn::type_of(&urn), Some(urn::name_of(&urn)));
        let structured = self.settings.program.as_ref().and_then(|_| owner.structured_id());
        // Older engines send no name.
        let id = if preview { None } else { structured.into_iter().chain([name, urn]).find(|text| !text.is_empty()) };
        Ok(Response::new(CreateResponse { id: id.unwrap_or_default(), properties, ..Default::default() }))
    }

    async fn read(&self, request: Request<ReadRequest>) -> Handled<ReadResponse> {
        let ReadRequest { id, urn, properties, inputs, .. } = request.into_inner();
        let properties = Bag::from(properties);
        let inputs = inputs.or_else(|| properties.field());
        let properties = self.outputs(&urn, properties, Map::new(), false)?.field();
        Ok(Response::new(ReadResponse { id, properties, inputs, ..Default::default() }))
    }

    async fn update(&self, request: Request<UpdateRequest>) -> Handled<UpdateResponse> {
        let UpdateRequest { urn, olds, old_inputs, news, .. } = request.into_inner();
        // An engine that sends no old inputs leaves no way to tell them from outputs.
        let (olds, old_inputs) = (Bag::from(olds), old_inputs.map(|inputs| Bag::from(Some(inputs))));
        let is_output = |key: &str| old_inputs.as_ref().is_some_and(|inputs| inputs.get(key).is_none());
        let kept = olds.root().members().filter(|(key, _)| is_output(key));
        let kept = kept.filter_map(|(key, value)| Some((key.to_owned(), value.decode().ok()?))).collect();
        let properties = self.outputs(&urn, news.into(), kept, false)?.field();
        Ok(Response::new(UpdateResponse { properties, ..Default::default() }))
    }

    async fn delete(&self, _: Request<DeleteRequest>) -> Handled<()> {
        Ok(Response::new(()))
    }

    async fn invoke(&self, request: Request<InvokeRequest>) -> Handled<InvokeResponse> {
        let InvokeRequest { tok, args, .. } = request.into_inner();
        let result = self.result(&tok, args.into())?;
        Ok(Response::new(InvokeResponse { r#return: result.field(), failures: Vec::new() }))
    }

    async fn call(&self, request: Request<CallRequest>) -> Handled<CallResponse> {
        let CallRequest { tok, args, mut arg_dependencies, .. } = request.into_inner();
        let mut arguments = bags::decoded(&args.into())?;
        arguments.shift_remove("__self__");
        arg_dependencies.remove("__self__");
        if self.settings.invokes.contains_key(&tok) {
            arg_dependencies.clear();
        }
        let result = self.result(&tok, Bag::encode(&arguments))?.field();
        Ok(Response::new(CallResponse {
            r#return: result,
            return_dependencies: arg_dependencies,
            failures: Vec::new(),
        }))
    }

    async fn construct(&self, request: Request<ConstructRequest>) -> Handled<ConstructResponse> {
        let mut request = request.into_inner();
        let (token, name, hides) = (request.r#type.clone(), request.name.clone(), request.dry_run);
        let (inputs, sources) = (request.inputs.take().into(), std::mem::take(&mut request.input_dependencies));
        let component = Component::register(request).await?;
        self.report.tell(&token, StandIn::Hollow { token: token.clone(), name: name.clone() });

        let (subject, resource) = (Subject::Component, Some((component.urn(), &*name)));
        let request = respond::Request { subject, token: &token, resource, inputs, kept: Map::new(), hides };
        let mut references = Map::new();
        for wanted in self.wanted_resources(&request) {
            let (name, object) = (format!("{name}-{}", wanted.key), Bag::default().field());
            let child = RegisterResourceRequest { r#type: wanted.token, name, object, ..component.child() };
            let (urn, id) = component.add(child).await?;
            let reference = special::reference(&urn, Some(&id));
            references.insert(wanted.key, if wanted.is_list { json!([reference]) } else { reference });
        }
        let state = bags::overlaid(&self.respond(request)?, &Bag::encode(&references))?;
        component.finish(state, sources).await.map(Response::new)
    }

    async fn cancel(&self, _: Request<()>) -> Handled<()> {
        Ok(Response::new(()))
    }
}
