//! The component `Group`, which registers Things through the resource monitor.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use pulumi_stress_proto::{
    Bag,
    rpc::{ConstructRequest, ConstructResponse, RegisterResourceRequest, Urns},
    special,
};
use serde_json::{Value, json};
use tonic::Status;

use crate::{bags, monitor::Component};

/// Keeps a wild `size` from running for hours.
const MOST: u64 = 100_000;

/// How many Things to make, or none if that is not known yet.
fn count(size: &Value) -> Result<Option<u64>, Status> {
    match special::revealed(size) {
        Value::Null => Ok(Some(1)),
        size if special::is_unknown(size) => Ok(None),
        size => match size.as_u64() {
            Some(size) if size <= MOST => Ok(Some(size)),
            _ => Err(Status::invalid_argument(format!("size must be a whole number from 0 to {MOST}"))),
        },
    }
}

pub async fn construct(request: &ConstructRequest) -> Result<ConstructResponse, Status> {
    let Some(package) = request.r#type.strip_suffix(":index:Group") else {
        return Err(Status::invalid_argument(format!("there is no component {}", request.r#type)));
    };
    let inputs = Bag::from(request.inputs.clone());
    let (size, value) = (bags::property(&inputs, "size")?, bags::property(&inputs, "value")?);
    let count = count(&size)?;

    let group = Component::register(request.clone()).await?;
    let sources = request.input_dependencies.get("value").cloned();
    let thing = RegisterResourceRequest {
        r#type: format!("{package}:index:Thing"),
        object: if value.is_null() { Bag::default() } else { Bag::from_value(&json!({"value": value})) }.field(),
        provider: request.providers.get(package).cloned().unwrap_or_default(),
        dependencies: sources.clone().unwrap_or_default().urns,
        property_dependencies: sources.map(|urns| ("value".to_owned(), urns)).into_iter().collect(),
        ..group.child()
    };
    let named = |index| RegisterResourceRequest { name: format!("{}-{index}", request.name), ..thing.clone() };
    let things = stream::iter(0..count.unwrap_or_default()).map(|index| group.add(named(index)));
    let (urns, ids): (Vec<_>, Vec<_>) = things.buffered(request.parallel.clamp(1, 256) as usize).try_collect().await?;

    let ids = ids.into_iter().map(|id: String| if id.is_empty() { special::unknown() } else { id.into() });
    let ids = if count.is_some() { ids.collect() } else { special::unknown() };
    let state = json!({"size": if size.is_null() { count.into() } else { size }, "ids": ids});
    group.finish(Bag::from_value(&state), BTreeMap::from([("ids".into(), Urns { urns })])).await
}
