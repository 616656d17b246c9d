//! The calls on rule sets.

use rankwise_proto::v1;
use rankwise_proto::v1::rule_sets_client::RuleSetsClient;
use tonic::transport::Channel;

use crate::client::{LARGEST_REPLY, all_versions};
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
    pub async fn put_rule_set(&self, request: v1::PutRuleSetRequest) -> Result<v1::StoredRuleSet, Error> {
        self.call(self.rule_sets().put_rule_set(self.request(request))).await
    }

    /// A set as a file that is ready for its library.
    pub async fn get_rule_file(&self, request: v1::RuleFileRequest) -> Result<v1::RuleFile, Error> {
        self.call(self.rule_sets().get_rule_file(self.request(request))).await
    }

    /// Like [`Self::get_rule_file`], for the default set of the machine that the request names.
    pub async fn get_machine_rule_file(&self, request: v1::RuleFileRequest) -> Result<v1::RuleFile, Error> {
        self.call(self.rule_sets().get_machine_rule_file(self.request(request))).await
    }

    /// A set's graphs, and what its check found.
    pub async fn get_rule_set(&self, name: &str) -> Result<v1::StoredRuleSet, Error> {
        self.call(self.rule_sets().get_rule_set(self.named(name))).await
    }

    /// Fetches a set, to decide calls in this process.
    pub async fn local_rules(&self, name: &str) -> Result<LocalRules, Error> {
        LocalRules::new(self.get_rule_set(name).await?)
    }

    /// The newest version of each set, in name order.
    pub async fn list_rule_sets(&self) -> Result<Vec<v1::Version>, Error> {
        all_versions(|token| async move { self.call(self.rule_sets().list_rule_sets(self.list(token))).await }).await
    }

    /// Every version of a set, from the newest down.
    pub async fn rule_set_history(&self, name: &str) -> Result<Vec<v1::Version>, Error> {
        let page =
            |token| async move { self.call(self.rule_sets().get_rule_set_history(self.history(name, token))).await };
        all_versions(page).await
    }

    /// Deletes a name. Its earlier versions stay readable.
    pub async fn delete_rule_set(&self, request: v1::DeleteRuleSetRequest) -> Result<v1::Version, Error> {
        self.call(self.rule_sets().delete_rule_set(self.request(request))).await
    }

    /// Stores an earlier version again, as the next one.
    pub async fn roll_back_rule_set(&self, request: v1::RollBackRequest) -> Result<v1::StoredRuleSet, Error> {
        self.call(self.rule_sets().roll_back_rule_set(self.request(request))).await
    }

    /// Says which algorithm each call gets.
    pub async fn decide(&self, request: v1::DecideRequest) -> Result<v1::Decisions, Error> {
        self.call(self.rule_sets().decide(self.request(request))).await
    }

    /// Lists the calls for which two versions choose differently.
    pub async fn diff_rule_sets(&self, request: v1::DiffRequest) -> Result<v1::RuleDiff, Error> {
        self.call(self.rule_sets().diff_rule_sets(self.request(request))).await
    }

    /// Follows the newest version of each set and then every later one, until the client's timeout if it has one.
    pub async fn watch_rule_sets(&self, request: v1::WatchRequest) -> Result<Watch, Error> {
        self.call(self.rule_sets().watch_rule_sets(self.request(request))).await.map(Watch)
    }

    fn rule_sets(&self) -> RuleSetsClient<Channel> {
        RuleSetsClient::new(self.channel.clone()).max_decoding_message_size(LARGEST_REPLY)
    }
}
