//! The calls on rule sets.

use rankwise_proto::v1;
use rankwise_proto::v1::rule_sets_client::RuleSetsClient;

use crate::client::{all_versions, history, list, named, rpc};
use crate::{Client, Error, ErrorKind, LocalRules};

/// The versions that [`Client::watch_rule_sets`] follows.
#[derive(Debug)]
pub struct Watch(tonic::Streaming<v1::Version>);

impl Watch {
    /// Waits for the next version. After an error, watch again with the last version seen.
    pub async fn next(&mut self) -> Result<v1::Version, Error> {
        let version = self.0.message().await.map_err(Error::from_status)?;
        version.ok_or_else(|| Error::new(ErrorKind::Unavailable, "the daemon ended the watch"))
    }
}

impl Client {
    /// Checks a rule file, and stores it as the next version of a name.
    pub async fn put_rule_set(
        &self,
        request: v1::PutRuleSetRequest,
    ) -> Result<v1::StoredRuleSet, Error> {
        self.write(request, rpc!(RuleSetsClient::put_rule_set)).await
    }

    /// A set as a file that is ready for its library.
    pub async fn get_rule_file(&self, request: v1::RuleFileRequest) -> Result<v1::RuleFile, Error> {
        self.read(request, rpc!(RuleSetsClient::get_rule_file)).await
    }

    /// Like [`Self::get_rule_file`], for the default set of the machine that the request names.
    pub async fn get_machine_rule_file(
        &self,
        request: v1::RuleFileRequest,
    ) -> Result<v1::RuleFile, Error> {
        self.read(request, rpc!(RuleSetsClient::get_machine_rule_file)).await
    }

    /// A set's graphs, and what its check found.
    pub async fn get_rule_set(&self, name: &str) -> Result<v1::StoredRuleSet, Error> {
        self.read(named(name), rpc!(RuleSetsClient::get_rule_set)).await
    }

    /// Fetches a set, to decide calls in this process.
    pub async fn local_rules(&self, name: &str) -> Result<LocalRules, Error> {
        LocalRules::new(self.get_rule_set(name).await?)
    }

    /// The newest version of each set, in name order.
    pub async fn list_rule_sets(&self) -> Result<Vec<v1::Version>, Error> {
        all_versions(|token| async move {
            self.read(list(token), rpc!(RuleSetsClient::list_rule_sets)).await
        })
        .await
    }

    /// Every version of a set, from the newest down.
    pub async fn rule_set_history(&self, name: &str) -> Result<Vec<v1::Version>, Error> {
        let page = |token| async move {
            self.read(history(name, token), rpc!(RuleSetsClient::get_rule_set_history)).await
        };
        all_versions(page).await
    }

    /// Deletes a name. Its earlier versions stay readable.
    pub async fn delete_rule_set(
        &self,
        request: v1::DeleteRuleSetRequest,
    ) -> Result<v1::Version, Error> {
        self.write(request, rpc!(RuleSetsClient::delete_rule_set)).await
    }

    /// Stores an earlier version again, as the next one.
    pub async fn roll_back_rule_set(
        &self,
        request: v1::RollBackRequest,
    ) -> Result<v1::StoredRuleSet, Error> {
        self.write(request, rpc!(RuleSetsClient::roll_back_rule_set)).await
    }

    /// Says which algorithm each call gets.
    pub async fn decide(&self, request: v1::DecideRequest) -> Result<v1::Decisions, Error> {
        self.read(request, rpc!(RuleSetsClient::decide)).await
    }

    /// Lists the calls for which two versions choose differently.
    pub async fn diff_rule_sets(&self, request: v1::DiffRequest) -> Result<v1::RuleDiff, Error> {
        self.read(request, rpc!(RuleSetsClient::diff_rule_sets)).await
    }

    /// One collective's choices over communicator and message size.
    pub async fn map_rule_set(&self, request: v1::RuleMapRequest) -> Result<v1::RuleMap, Error> {
        self.read(request, rpc!(RuleSetsClient::map_rule_set)).await
    }

    /// Follows the newest version of each set and then every later one, until the client's timeout
    /// if it has one.
    pub async fn watch_rule_sets(&self, request: v1::WatchRequest) -> Result<Watch, Error> {
        self.read(request, rpc!(RuleSetsClient::watch_rule_sets)).await.map(Watch)
    }
}
