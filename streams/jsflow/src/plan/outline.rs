//! A task's operators as a graph, to draw.

use roost_streams_model::tasks::Operator;

use super::flow::{Action, Flow};
use super::{Sink, SiteId, Task};

impl Task {
    /// Lists the operators, each after those that it reads.
    pub fn outline(&self) -> Vec<Operator> {
        let mut graph = Vec::new();
        for output in &self.outputs {
            let last = self.outline_flow(&output.flow, &mut graph);
            let target = match &output.sink {
                Sink::Stream(topic) => Some(topic.to_string()),
                Sink::Feature(name) => Some(name.to_string()),
                _ => None,
            };
            graph.push(Operator { target, ..self.operator(output.site, vec![last]) });
        }
        graph
    }

    /// Returns the index of the flow's last operator.
    fn outline_flow(&self, flow: &Flow, graph: &mut Vec<Operator>) -> usize {
        let inputs =
            flow.upstreams().iter().map(|upstream| self.outline_flow(upstream, graph)).collect();
        let topic = flow.input().and_then(|input| self.inputs[input].topic());
        graph.push(Operator {
            target: topic.map(ToString::to_string),
            is_at_source: topic.is_some(),
            ..self.operator(flow.site, inputs)
        });
        let prefilters = topic.is_some_and(|topic| self.prefilter(topic).filters());
        for (index, step) in flow.steps.iter().enumerate() {
            let is_at_source = prefilters && index == 0 && matches!(step.action, Action::Filter(_));
            graph
                .push(Operator { is_at_source, ..self.operator(step.site, vec![graph.len() - 1]) });
        }
        graph.len() - 1
    }

    fn operator(&self, site: SiteId, inputs: Vec<usize>) -> Operator {
        Operator { label: self.sites[site].label.clone(), inputs, ..Operator::default() }
    }
}
