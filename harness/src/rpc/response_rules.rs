//! Delays, fails or withholds responses, as a scenario's `answers` ask.

use std::time::Duration;

use model::{Method, Seed, spec::ResponseRule, text::matches_wildcard};
use tonic::Status;

pub struct ResponseRules {
    rules: Vec<ResponseRule>,
    seed: Seed,
}

/// What the rules that match one call add up to.
#[derive(Debug, Default, PartialEq)]
pub struct Override {
    delay: Duration,
    failure: Option<String>,
    pub withheld: bool,
}

impl ResponseRules {
    pub fn new(rules: Vec<ResponseRule>, seed: Seed) -> Self {
        Self { rules, seed }
    }

    pub fn override_for(&self, method: Method, urn: Option<&str>) -> Override {
        let mut total = Override::default();
        for rule in self.rules.iter().filter(|rule| matches(rule, method, urn)) {
            let share = self.seed.with("jitter").with(method.name()).with(urn.unwrap_or_default()).fraction();
            total.delay += rule.delay + rule.jitter.mul_f64(share);
            total.failure = total.failure.or(rule.fail.clone());
            total.withheld |= rule.withhold;
        }
        total
    }
}

fn matches(rule: &ResponseRule, method: Method, urn: Option<&str>) -> bool {
    let names = |pattern: &str, urn: &str| {
        matches_wildcard(pattern, urn) || urn.splitn(4, "::").nth(3).is_some_and(|name| matches_wildcard(pattern, name))
    };
    rule.method.map_or(urn.is_some(), |wanted| wanted == method)
        && rule.urn.as_ref().is_none_or(|pattern| urn.is_some_and(|urn| names(pattern, urn)))
}

impl Override {
    /// The error to respond with, in place of making the call.
    pub fn failure(&self) -> Option<Status> {
        self.failure.as_ref().map(Status::unknown)
    }

    /// Waits for as long as the response is held back.
    pub async fn hold(&self) {
        if self.withheld {
            std::future::pending().await
        } else if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const URN: Option<&str> = Some("urn:pulumi:s::p::a:b:C::left::wing");

    #[test]
    fn a_rule_matches_by_method_and_by_name_or_urn() {
        let withholds = |method: Option<Method>, urn: Option<&str>, called, about| {
            let rule = ResponseRule { method, urn: urn.map(Into::into), withhold: true, ..Default::default() };
            ResponseRules::new(vec![rule], Seed::new(1)).override_for(called, about).withheld
        };
        assert!(withholds(Some(Method::Create), Some("left::wing"), Method::Create, URN));
        assert!(withholds(None, Some("*::a:b:C::*"), Method::Diff, URN));
        assert!(!withholds(Some(Method::Create), None, Method::Check, URN));
        assert!(!withholds(None, Some("wing"), Method::Create, URN));
        assert!(!withholds(None, None, Method::Handshake, None));
    }

    #[test]
    fn jitter_follows_the_seed() {
        let second = Duration::from_secs(1);
        let delay = |seed| {
            let rule = ResponseRule { delay: second, jitter: second, ..Default::default() };
            ResponseRules::new(vec![rule], Seed::new(seed)).override_for(Method::Create, URN).delay
        };
        assert_eq!(delay(1), delay(1));
        assert_ne!(delay(1), delay(2));
        assert!((1..50).all(|seed| (second..2 * second).contains(&delay(seed))));
    }
}
