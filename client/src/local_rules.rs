use rankwise_api::rules::{self, Collective, Rules, Value};
use rankwise_proto::v1;

use crate::{Error, ErrorKind};

/// One version of a rule set, which decides as the daemon would. No decision allocates or blocks.
///
/// ```no_run
/// # async fn example(client: rankwise::Client) -> Result<(), rankwise::Error> {
/// let rules = client.local_rules("site").await?;
/// let bcast = rules.collective("bcast")?;
/// println!("{}", bcast.choose(64, 8192).algorithm());
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct LocalRules {
    rules: Rules,
    version: u32,
}

/// The rules of one collective.
#[derive(Clone, Copy, Debug)]
pub struct CollectiveRules<'a>(rules::CollectiveRules<'a>);

/// An algorithm with its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice<'a>(&'a rules::Choice);

fn invalid(cause: impl ToString) -> Error {
    Error::new(ErrorKind::Invalid, cause.to_string())
}

impl LocalRules {
    /// From what [`crate::Client::get_rule_set`] gave.
    pub fn new(stored: v1::StoredRuleSet) -> Result<Self, Error> {
        let rules = Some(stored.rules.ok_or_else(|| invalid("the reply holds no rules"))?);
        let rules = Rules::from_record(v1::RuleSetRecord { rules, ..Default::default() })
            .map_err(invalid)?;
        Ok(Self { rules, version: stored.version })
    }

    pub fn version(&self) -> u32 {
        self.version
    }

    /// Decides a call of which more than its sizes is known.
    pub fn choose(&self, query: &v1::Query) -> Result<Choice<'_>, Error> {
        let set = self.rules.set();
        Ok(Choice(&set.decide(&rules::query(set, query).map_err(invalid)?, |_| {}).choice))
    }

    /// Looks the name up once, for many decisions.
    pub fn collective(&self, name: &str) -> Result<CollectiveRules<'_>, Error> {
        let collective = Collective::named(name)
            .ok_or_else(|| invalid(format!("there is no collective {name:?}")))?;
        Ok(CollectiveRules(self.rules.set().of(collective)))
    }
}

impl<'a> CollectiveRules<'a> {
    /// As for a query that gives only these two. `data_size` is the bytes in one rank's block.
    #[inline]
    pub fn choose(&self, comm_size: u32, data_size: u64) -> Choice<'a> {
        Choice(self.0.choose(comm_size.into(), data_size.try_into().unwrap_or(i64::MAX)))
    }
}

impl<'a> Choice<'a> {
    pub fn algorithm(&self) -> &'a str {
        &self.0.algorithm
    }

    /// Open MPI's; 0 where the library decides, and for other libraries.
    #[inline]
    pub fn algorithm_id(&self) -> u32 {
        self.0.id
    }

    /// Whether the choice is left to the library, or for MPICH to the base.
    pub fn is_default(&self) -> bool {
        self.0.is_default()
    }

    pub fn extra_args(&self) -> &'a [i64] {
        &self.0.extra_args
    }

    /// A parameter that is a number, such as `segsize`.
    pub fn number(&self, name: &str) -> Option<i64> {
        self.0
            .parameter(name)
            .and_then(|value| if let Value::Number(number) = value { Some(*number) } else { None })
    }

    /// A parameter that is a word, such as `tree_type`.
    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.0
            .parameter(name)
            .and_then(|value| if let Value::Text(text) = value { Some(&**text) } else { None })
    }
}
