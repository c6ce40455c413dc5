//! Joins streams and bidding to a node, and to each other.

use std::io;
use std::sync::Arc;

use roost_bidding::{Bidding, CampaignFile};
use roost_client::ClusterClient;
use roost_host::{Streams, StreamsOptions};
use roost_node::PlugIn;
use roost_plugin::{NodeHandle, Plugin};

pub struct PluginOptions {
    pub streams: StreamsOptions,
    pub campaigns: CampaignFile,
}

impl PluginOptions {
    pub fn plug_in(self, cluster: Arc<ClusterClient>) -> PlugIn {
        Box::new(|node| Box::pin(async move { self.start(&node, &cluster).await }))
    }

    async fn start(
        self,
        node: &Arc<NodeHandle>,
        cluster: &Arc<ClusterClient>,
    ) -> io::Result<Vec<Arc<dyn Plugin>>> {
        let bidding = Bidding::new(node, cluster.clone(), self.campaigns)?;
        let told = bidding.clone();
        let on_features = Box::new(move |known, unkeyed| told.set_features(known, unkeyed));
        let streams = Streams::start(node, cluster.clone(), self.streams, on_features).await?;
        bidding.start().await?;
        Ok(vec![bidding, streams])
    }
}
