//! A stand-in for any provider. It keeps no state, and passes bags on undecoded.

use std::{collections::BTreeMap, path::Path};

use model::Error;
use pulumi_stress_proto::{
    Bag,
    rpc::{resource_provider_server::ResourceProvider, *},
    special,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tonic::{Request, Response, Status};

use super::{
    bags,
    monitor::Component,
    server::{self, Handled},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Echo {
    /// Results, by the token of a function or method.
    invokes: BTreeMap<String, Map<String, Value>>,
    /// Outputs, by type.
    components: BTreeMap<String, Map<String, Value>>,
}

impl Echo {
    pub fn with_canned(file: &Path) -> Result<Self, Error> {
        let bad =
            |cause: String| Error::BadInput(format!("cannot read canned answers from {}: {cause}", file.display()));
        let text = std::fs::read(file).map_err(|error| bad(error.to_string()))?;
        serde_json::from_slice(&text).map_err(|error| bad(error.to_string()))
    }

    fn schema(&self) -> Value {
        let package = self.components.keys().next().and_then(|token| token.split(':').next()).unwrap_or("echo");
        let declare = |outputs: &Map<String, Value>| {
            let any = |key: &String| (key.clone(), json!({"$ref": "pulumi.json#/Any"}));
            json!({"isComponent": true, "properties": Map::from_iter(outputs.keys().map(any))})
        };
        let resources = self.components.iter().map(|(token, outputs)| (token.clone(), declare(outputs)));
        json!({"name": package, "version": server::VERSION, "resources": Map::from_iter(resources)})
    }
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
        Ok(Response::new(GetSchemaResponse { schema: self.schema().to_string() }))
    }

    async fn check_config(&self, request: Request<CheckRequest>) -> Handled<CheckResponse> {
        self.check(request).await
    }

    async fn diff_config(&self, request: Request<DiffRequest>) -> Handled<DiffResponse> {
        self.diff(request).await
    }

    async fn configure(&self, _: Request<ConfigureRequest>) -> Handled<ConfigureResponse> {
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
        // Older engines send no name.
        let id = if preview { None } else { [name, urn].into_iter().find(|text| !text.is_empty()) };
        Ok(Response::new(CreateResponse { id: id.unwrap_or_default(), properties, ..Default::default() }))
    }

    async fn read(&self, request: Request<ReadRequest>) -> Handled<ReadResponse> {
        let ReadRequest { id, properties, inputs, .. } = request.into_inner();
        let properties = Bag::from(properties).field();
        let inputs = inputs.or_else(|| properties.clone());
        Ok(Response::new(ReadResponse { id, properties, inputs, ..Default::default() }))
    }

    async fn update(&self, request: Request<UpdateRequest>) -> Handled<UpdateResponse> {
        Ok(Response::new(UpdateResponse { properties: request.into_inner().news, ..Default::default() }))
    }

    async fn delete(&self, _: Request<DeleteRequest>) -> Handled<()> {
        Ok(Response::new(()))
    }

    async fn invoke(&self, request: Request<InvokeRequest>) -> Handled<InvokeResponse> {
        let InvokeRequest { tok, args, .. } = request.into_inner();
        let result = match self.invokes.get(&tok) {
            Some(canned) => Bag::encode(canned),
            None if tok == "kubernetes:yaml:decode" => decode_yaml(&args.into())?,
            None => args.into(),
        };
        Ok(Response::new(InvokeResponse { r#return: result.field(), failures: Vec::new() }))
    }

    async fn call(&self, request: Request<CallRequest>) -> Handled<CallResponse> {
        let CallRequest { tok, args, mut arg_dependencies, .. } = request.into_inner();
        if let Some(canned) = self.invokes.get(&tok) {
            return Ok(Response::new(CallResponse { r#return: Bag::encode(canned).field(), ..Default::default() }));
        }
        let mut arguments = bags::decoded(&args.into())?;
        arguments.shift_remove("__self__");
        arg_dependencies.remove("__self__");
        let result = Bag::encode(&arguments).field();
        Ok(Response::new(CallResponse {
            r#return: result,
            return_dependencies: arg_dependencies,
            failures: Vec::new(),
        }))
    }

    async fn construct(&self, request: Request<ConstructRequest>) -> Handled<ConstructResponse> {
        let mut request = request.into_inner();
        let canned = self.components.get(&request.r#type).map(Bag::encode).unwrap_or_default();
        let state = bags::overlaid(&request.inputs.take().into(), &canned)?;
        let sources = std::mem::take(&mut request.input_dependencies);
        Component::register(request).await?.finish(state, sources).await.map(Response::new)
    }

    async fn cancel(&self, _: Request<()>) -> Handled<()> {
        Ok(Response::new(()))
    }
}
