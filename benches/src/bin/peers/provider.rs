//! The real Kubernetes provider in render mode, for contenders that do not start their own.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use anyhow::Context;
use pulumi_stress_proto::{
    Bag,
    rpc::{ConfigureRequest, PluginAttach, resource_provider_client::ResourceProviderClient},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tonic::transport::Channel;

pub const CONFIG_MAP: &str = "kubernetes:core/v1:ConfigMap";

/// Runs until it is dropped.
pub struct Provider {
    pub port: u16,
    home: TempDir,
    process: Child,
}

impl Provider {
    /// It waits for Attach.
    pub fn start() -> anyhow::Result<Self> {
        let home = tempfile::tempdir()?;
        let mut command = Command::new("pulumi-resource-kubernetes");
        command.env("HOME", home.path()).env("KUBECONFIG", home.path().join("none")).stdout(Stdio::piped());
        let process = command.spawn().context("cannot run pulumi-resource-kubernetes: `make tools` builds it")?;
        let (mut provider, mut line) = (Self { port: 0, home, process }, String::new());
        BufReader::new(provider.process.stdout.as_mut().context("it has no output")?).read_line(&mut line)?;
        provider.port = line.trim().parse().context("the provider printed no port")?;
        Ok(provider)
    }

    pub fn configure(&self) -> anyhow::Result<()> {
        let folder = self.home.path().join("rendered").display().to_string();
        let request = ConfigureRequest {
            variables: [("kubernetes:config:renderYamlToDirectory".into(), folder.clone())].into(),
            args: Bag::from_value(&json!({ "renderYamlToDirectory": folder })).field(),
            accept_secrets: true,
            ..Default::default()
        };
        block_on(async {
            let mut client = client(self.port).await?;
            // It wants an engine to log to, but Check logs nothing, so its own port will do.
            client.attach(PluginAttach { address: format!("127.0.0.1:{}", self.port) }).await?;
            client.configure(request).await?;
            Ok(())
        })
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

pub async fn client(port: u16) -> anyhow::Result<ResourceProviderClient<Channel>> {
    Ok(ResourceProviderClient::connect(format!("http://127.0.0.1:{port}")).await?)
}

pub fn block_on(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// A scenario for the same provider in the same mode.
pub fn scenario(resources: Value, steps: Value) -> Value {
    let providers = json!({ "kubernetes": { "config": { "renderYamlToDirectory": "${tmp}/rendered" } } });
    json!({ "version": 1, "providers": providers, "resources": resources, "steps": steps })
}
