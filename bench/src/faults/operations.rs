//! What a team does to a running site, none of which may fail a request, and the death of an app.

use anyhow::{Result, ensure};
use rustix::process::Signal;

use super::cluster::{Cluster, Member, ROUTERS, node_name};
use super::haproxy::Haproxy;
use super::workers::Worker;
use crate::launch::{Admin, POLL, retry, until};

async fn metric(admin: &str, series: &str) -> Result<u64> {
    retry(series, async || Admin::new(admin).metric(series).await).await
}

async fn await_metric(admin: &str, series: &str, wanted: u64) -> Result<()> {
    let is_wanted = async || Ok((metric(admin, series).await? == wanted).then_some(()));
    until(&format!("{series} to be {wanted}"), POLL, is_wanted).await
}

async fn await_health(admin: &str, worker: &Worker, is_healthy: bool) -> Result<()> {
    let series = format!("roost_app_worker_healthy{{address=\"unix:{}\"}}", worker.path.display());
    await_metric(admin, &series, is_healthy.into()).await
}

async fn reload(member: &mut Member, admin: &str, settings: &str) -> Result<()> {
    let earlier = metric(admin, "roost_reloads_total").await?;
    std::fs::write(&member.settings_file, settings)?;
    member.process.signal(Signal::HUP)?;
    await_metric(admin, "roost_reloads_total", earlier + 1).await?;
    ensure!(metric(admin, "roost_reload_failed").await? == 0, "a reload was refused");
    Ok(())
}

impl Cluster<'_> {
    pub async fn deploy_app(&mut self) -> Result<()> {
        for node in self.nodes.values_mut() {
            for worker in &mut node.workers {
                worker.stop().await;
                await_health(&node.admin, worker, false).await?;
                *worker = Worker::start(worker.path.clone(), &self.arrivals)?;
                await_health(&node.admin, worker, true).await?;
            }
        }
        Ok(())
    }

    /// Kills a node's workers one after another, and starts them again once its users have moved.
    pub async fn kill_app(&mut self, number: usize) -> Result<()> {
        let (name, node) = (node_name(number), self.node(number)?);
        for worker in &mut node.workers {
            worker.kill().await;
            await_health(&node.admin, worker, false).await?;
        }
        self.await_status("the users to move", &mut |status| status.slots_of(&name) == 0).await?;
        let arrivals = self.arrivals.clone();
        for worker in &mut self.node(number)?.workers {
            *worker = Worker::start(worker.path.clone(), &arrivals)?;
        }
        Ok(())
    }

    /// Gives each node's app new addresses, and each router a new access log and other limits.
    pub async fn reload_all(&mut self, requests: usize) -> Result<()> {
        for number in Vec::from_iter(self.nodes.keys().copied()) {
            let (workers, app) = self.start_workers()?;
            let (node, settings) =
                (self.node(number)?, format!("{app}limits.requests = {requests}"));
            reload(&mut node.member, &node.admin, &settings).await?;
            for mut former in std::mem::replace(&mut node.workers, workers) {
                former.stop().await;
            }
        }
        for number in 0..ROUTERS {
            let settings =
                format!("access_log = 'access-{number}.log'\nlimits.connections = {requests}");
            let admin = self.router_addresses(number).admin;
            reload(self.router(number)?, &admin, &settings).await?;
        }
        Ok(())
    }

    /// Restarts every router and every node in turn, while clients know only HAProxy.
    pub async fn restart_behind_haproxy(&mut self) -> Result<()> {
        let routers = Vec::from_iter((0..ROUTERS).map(|number| self.router_addresses(number)));
        let mut haproxy = Haproxy::start(&self.group, &routers).await?;
        let direct = self.addresses.send_replace([(0, haproxy.addresses.clone())].into());
        for number in 0..ROUTERS {
            self.router(number)?.stop().await?;
            self.start_router_unlisted(number).await?;
            haproxy.await_routers().await?;
        }
        self.restart_nodes().await?;
        self.addresses.send_replace(direct);
        haproxy.stop().await
    }

    pub async fn restart_nodes(&mut self) -> Result<()> {
        for number in 0..self.options.nodes {
            self.stop_node(number).await?;
            self.start_node(number).await?;
            self.settle().await?;
        }
        Ok(())
    }

    pub async fn drain(&mut self, name: &str) -> Result<()> {
        self.admin().post(&format!("/v1/nodes/{name}/drain"), String::new()).await?;
        self.await_status("the drain", &mut |status| status.slots_of(name) == 0).await
    }
}
