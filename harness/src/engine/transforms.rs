//! Lets a program's transforms rewrite a request before the engine acts on it.

use std::sync::Arc;

use model::urn::Urn;
use pulumi_stress_proto::{Bag, rpc::*};

use super::{
    Failed,
    callbacks::{Callbacks, ProgramFunction},
    output_values,
};
use crate::rpc::Traffic;

impl Callbacks {
    /// Applies the resource's own transforms, then its ancestors', then the stack's.
    pub(super) async fn transform(
        &self,
        traffic: &Arc<Traffic>,
        urn: &Urn,
        request: &mut RegisterResourceRequest,
    ) -> Result<(), Failed> {
        let has_own = !request.transforms.is_empty();
        let own = request.transforms.drain(..).map(|callback| ProgramFunction { traffic: traffic.clone(), callback });
        let mut functions: Vec<_> = own.collect();
        {
            let mut by_resource = self.transforms.lock();
            functions.extend(by_resource.get(request.parent.as_str()).cloned().unwrap_or_default());
            // A remote component comes here twice. The transforms of the first time, the program's, hold for both.
            match by_resource.get(urn) {
                Some(first) => functions.clone_from(first),
                None => by_resource.extend((!functions.is_empty()).then(|| (urn.clone(), functions.clone()))),
            }
        }
        functions.extend(self.stack_transforms.lock().iter().cloned());
        if functions.is_empty() {
            return Ok(());
        }

        let mut properties = Bag::from(request.object.take());
        if has_own && !request.uses_output_values {
            let listed = &request.property_dependencies;
            properties =
                output_values::carrying(&properties, |key| listed.get(key).map_or(&[][..], |listed| &listed.urns[..]))?;
        }
        let mut options = options_of(request);
        for function in &functions {
            let asked = TransformRequest {
                r#type: request.r#type.clone(),
                name: request.name.clone(),
                custom: request.custom,
                parent: request.parent.clone(),
                properties: function.field(&output_values::respelled(&properties, true)?)?,
                options: Some(options.clone()),
            };
            let response: TransformResponse = self.call(function, urn, &asked).await?;
            (properties, options) =
                (response.properties.map_or(properties, Bag::from), response.options.unwrap_or(options));
        }
        request.object = properties.field();
        // Only a resource with transforms of its own takes its dependencies from what they return.
        if has_own {
            request.dependencies = std::mem::take(&mut options.depends_on);
            request.property_dependencies.clear();
        }
        apply_options(options, request);
        Ok(())
    }

    pub(super) async fn transform_invoke(&self, request: &mut ResourceInvokeRequest) -> Result<(), Failed> {
        let functions = self.invoke_transforms.lock().clone();
        for function in &functions {
            let options = TransformInvokeOptions {
                provider: request.provider.clone(),
                version: request.version.clone(),
                plugin_download_url: request.plugin_download_url.clone(),
            };
            let args = function.field(&request.args.clone().into())?;
            let asked = TransformInvokeRequest { token: request.tok.clone(), args, options: Some(options) };
            let response: TransformInvokeResponse = self.call(function, &request.tok.as_str().into(), &asked).await?;
            request.args = response.args.or(asked.args);
            if let Some(options) = response.options {
                (request.provider, request.version) = (options.provider, options.version);
                request.plugin_download_url = options.plugin_download_url;
            }
        }
        Ok(())
    }
}

fn options_of(request: &RegisterResourceRequest) -> TransformResourceOptions {
    let request = request.clone();
    TransformResourceOptions {
        delete_before_replace: (request.delete_before_replace || request.delete_before_replace_defined)
            .then_some(request.delete_before_replace),
        depends_on: request.dependencies,
        protect: request.protect,
        ignore_changes: request.ignore_changes,
        replace_on_changes: request.replace_on_changes,
        version: request.version,
        aliases: request.aliases,
        provider: request.provider,
        custom_timeouts: request.custom_timeouts,
        retain_on_delete: request.retain_on_delete,
        deleted_with: request.deleted_with,
        additional_secret_outputs: request.additional_secret_outputs,
        providers: request.providers,
        hooks: request.hooks,
        import: request.import_id,
        replace_with: request.replace_with,
        plugin_download_url: request.plugin_download_url,
        hide_diff: request.hide_diffs,
        replacement_trigger: request.replacement_trigger,
    }
}

fn apply_options(options: TransformResourceOptions, request: &mut RegisterResourceRequest) {
    *request = RegisterResourceRequest {
        delete_before_replace: options.delete_before_replace.unwrap_or_default(),
        delete_before_replace_defined: options.delete_before_replace.is_some(),
        protect: options.protect,
        ignore_changes: options.ignore_changes,
        replace_on_changes: options.replace_on_changes,
        version: options.version,
        aliases: options.aliases,
        provider: options.provider,
        custom_timeouts: options.custom_timeouts,
        retain_on_delete: options.retain_on_delete,
        deleted_with: options.deleted_with,
        additional_secret_outputs: options.additional_secret_outputs,
        providers: options.providers,
        hooks: options.hooks,
        import_id: options.import,
        replace_with: options.replace_with,
        plugin_download_url: options.plugin_download_url,
        hide_diffs: options.hide_diff,
        replacement_trigger: options.replacement_trigger,
        ..std::mem::take(request)
    };
}
