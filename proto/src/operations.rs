/// What a call does, and so who may make it. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// The health checks.
    Probe,
    Read,
    /// Placing, selecting and simulating.
    Work,
    /// Writing a user's traffic profiles.
    Keep,
    Admin,
}

impl Access {
    /// The least role that has it.
    pub fn role(self) -> &'static str {
        match self {
            Self::Probe | Self::Read => "reader",
            Self::Work | Self::Keep => "user",
            Self::Admin => "admin",
        }
    }
}

/// A gRPC method and its REST twin.
///
/// `{name}` in the path fills the request's `name`. A `POST` takes the request as JSON, a `PUT`
/// takes its `content` as the body, and other fields come from the query string.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    /// `Service/Method` within the package.
    pub rpc: &'static str,
    pub method: &'static str,
    pub path: &'static str,
    pub access: Access,
}

use Access::{Admin, Keep, Read, Work};

const fn op(
    access: Access,
    rpc: &'static str,
    method: &'static str,
    path: &'static str,
) -> Operation {
    Operation { rpc, method, path, access }
}

/// The streaming methods, which only gRPC offers.
pub const STREAMS: [(&str, Access); 2] =
    [("Placements/PlaceWithProgress", Work), ("RuleSets/WatchRuleSets", Read)];

/// Every other method.
pub const OPERATIONS: &[Operation] = &[
    op(Admin, "Machines/PutMachine", "PUT", "/v1/machines/{name}"),
    op(Read, "Machines/GetMachine", "GET", "/v1/machines/{name}"),
    op(Read, "Machines/ListMachines", "GET", "/v1/machines"),
    op(Read, "Machines/GetMachineHistory", "GET", "/v1/machines/{name}/history"),
    op(Admin, "Machines/DeleteMachine", "DELETE", "/v1/machines/{name}"),
    op(Read, "Machines/ListHosts", "GET", "/v1/machines/{name}/hosts"),
    op(Read, "Machines/DescribeHost", "GET", "/v1/machines/{name}/host"),
    op(Keep, "TrafficProfiles/PutTraffic", "PUT", "/v1/traffic/{name}"),
    op(Read, "TrafficProfiles/GetTraffic", "GET", "/v1/traffic/{name}"),
    op(Read, "TrafficProfiles/GetTrafficFile", "GET", "/v1/traffic/{name}/file"),
    op(Read, "TrafficProfiles/DescribeTraffic", "GET", "/v1/traffic/{name}/description"),
    op(Keep, "TrafficProfiles/AddComparison", "POST", "/v1/traffic/{name}/comparisons"),
    op(Read, "TrafficProfiles/ListTraffic", "GET", "/v1/traffic"),
    op(Read, "TrafficProfiles/GetTrafficHistory", "GET", "/v1/traffic/{name}/history"),
    op(Keep, "TrafficProfiles/DeleteTraffic", "DELETE", "/v1/traffic/{name}"),
    op(Keep, "TrafficProfiles/GetQuota", "GET", "/v1/traffic/{name}/quota"),
    op(Work, "Placements/Place", "POST", "/v1/placements"),
    op(Work, "Placements/Score", "POST", "/v1/scores"),
    op(Work, "Placements/SelectNodes", "POST", "/v1/node-selections"),
    op(Admin, "RuleSets/PutRuleSet", "PUT", "/v1/rule-sets/{name}"),
    op(Read, "RuleSets/GetRuleFile", "GET", "/v1/rule-sets/{name}"),
    op(Read, "RuleSets/GetMachineRuleFile", "GET", "/v1/machines/{name}/rule-set"),
    op(Read, "RuleSets/GetRuleSet", "GET", "/v1/rule-sets/{name}/graphs"),
    op(Read, "RuleSets/ListRuleSets", "GET", "/v1/rule-sets"),
    op(Read, "RuleSets/GetRuleSetHistory", "GET", "/v1/rule-sets/{name}/history"),
    op(Admin, "RuleSets/DeleteRuleSet", "DELETE", "/v1/rule-sets/{name}"),
    op(Admin, "RuleSets/RollBackRuleSet", "POST", "/v1/rule-sets/{name}/rollback"),
    op(Read, "RuleSets/Decide", "POST", "/v1/rule-sets/{name}/decisions"),
    op(Read, "RuleSets/DiffRuleSets", "GET", "/v1/rule-sets/{name}/diff"),
    op(Read, "RuleSets/MapRuleSet", "GET", "/v1/rule-sets/{name}/map"),
    op(Read, "Networks/ListPresets", "GET", "/v1/presets"),
    op(Read, "Networks/FindRoutes", "POST", "/v1/machines/{name}/routes"),
    op(Read, "Networks/LocateRanks", "POST", "/v1/machines/{name}/coordinates"),
    op(Read, "Networks/FindRanks", "POST", "/v1/machines/{name}/ranks"),
    op(Read, "Networks/MapFifos", "POST", "/v1/machines/{name}/fifo-maps"),
    op(Work, "Networks/LoadLinks", "POST", "/v1/link-loads"),
    op(Work, "Networks/Simulate", "POST", "/v1/simulations"),
    op(Work, "Networks/SimulateWhatIf", "POST", "/v1/what-ifs"),
    op(Admin, "Tokens/CreateToken", "POST", "/v1/tokens"),
    op(Admin, "Tokens/ListTokens", "GET", "/v1/tokens"),
    op(Admin, "Tokens/ExpireToken", "POST", "/v1/tokens/{name}/expiry"),
    op(Admin, "Tokens/RevokeToken", "DELETE", "/v1/tokens/{name}"),
    op(Read, "Tokens/WhoAmI", "GET", "/v1/whoami"),
    op(Admin, "Archive/GetAuditLog", "GET", "/v1/audit"),
    op(Admin, "Archive/Backup", "GET", "/v1/backup"),
    op(Admin, "Archive/Restore", "POST", "/v1/restores"),
    op(Read, "Statistics/GetStats", "GET", "/v1/stats"),
    op(Read, "Statistics/ListPlacements", "GET", "/v1/placements"),
    op(Read, "Statistics/GetPlacement", "GET", "/v1/placements/{name}"),
    op(Read, "Statistics/GetPlacementFile", "GET", "/v1/placements/{name}/file"),
    op(Read, "Steps/GetMode", "GET", "/v1/machines/{name}/mode"),
    op(Admin, "Steps/SetMode", "POST", "/v1/machines/{name}/mode"),
    op(Read, "Steps/PlanStep", "POST", "/v1/step-plans"),
    op(Work, "Steps/ReportStep", "POST", "/v1/steps"),
    op(Read, "Steps/ListSteps", "GET", "/v1/steps"),
    op(Admin, "Steps/DeleteSteps", "DELETE", "/v1/steps"),
    op(Read, "Steps/GetSavings", "GET", "/v1/savings"),
];
