/// The largest request to the `Machines` service, in bytes.
pub const MACHINE_BODY_LIMIT: usize = 32 << 20;
/// The largest request to the `TrafficProfiles` service, in bytes.
pub const TRAFFIC_BODY_LIMIT: usize = 512 << 20;
/// The largest request to the `Placements` service, in bytes.
pub const PLACEMENT_BODY_LIMIT: usize = 256 << 20;
/// The largest request to the `RuleSets` service, in bytes.
pub const RULES_BODY_LIMIT: usize = 32 << 20;

/// The most strings and other unpacked fields in a message: two for each rank of the largest job, and a few more.
pub const MOST_FIELDS: usize = (1 << 23) + 64;

/// Who may call an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Anyone,
    Admin,
}

/// A gRPC method and its REST twin.
///
/// `{name}` in the path fills the request's `name`. A `POST` takes the request as JSON, a `PUT` takes its `content` as
/// the body, and other fields come from the query string.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    /// `Service/Method` within the package.
    pub rpc: &'static str,
    pub method: &'static str,
    pub path: &'static str,
    pub access: Access,
}

const fn open(rpc: &'static str, method: &'static str, path: &'static str) -> Operation {
    Operation { rpc, method, path, access: Access::Anyone }
}

const fn admin(rpc: &'static str, method: &'static str, path: &'static str) -> Operation {
    Operation { rpc, method, path, access: Access::Admin }
}

/// Every method but the streaming ones, which only gRPC offers.
pub const OPERATIONS: &[Operation] = &[
    admin("Machines/PutMachine", "PUT", "/v1/machines/{name}"),
    open("Machines/GetMachine", "GET", "/v1/machines/{name}"),
    open("Machines/ListMachines", "GET", "/v1/machines"),
    open("Machines/GetMachineHistory", "GET", "/v1/machines/{name}/history"),
    admin("Machines/DeleteMachine", "DELETE", "/v1/machines/{name}"),
    open("Machines/ListHosts", "GET", "/v1/machines/{name}/hosts"),
    admin("TrafficProfiles/PutTraffic", "PUT", "/v1/traffic/{name}"),
    open("TrafficProfiles/GetTraffic", "GET", "/v1/traffic/{name}"),
    open("TrafficProfiles/GetTrafficFile", "GET", "/v1/traffic/{name}/file"),
    open("TrafficProfiles/ListTraffic", "GET", "/v1/traffic"),
    open("TrafficProfiles/GetTrafficHistory", "GET", "/v1/traffic/{name}/history"),
    admin("TrafficProfiles/DeleteTraffic", "DELETE", "/v1/traffic/{name}"),
    open("Placements/Place", "POST", "/v1/placements"),
    open("Placements/Score", "POST", "/v1/scores"),
    admin("RuleSets/PutRuleSet", "PUT", "/v1/rule-sets/{name}"),
    open("RuleSets/GetRuleFile", "GET", "/v1/rule-sets/{name}"),
    open("RuleSets/GetMachineRuleFile", "GET", "/v1/machines/{name}/rule-set"),
    open("RuleSets/GetRuleSet", "GET", "/v1/rule-sets/{name}/graphs"),
    open("RuleSets/ListRuleSets", "GET", "/v1/rule-sets"),
    open("RuleSets/GetRuleSetHistory", "GET", "/v1/rule-sets/{name}/history"),
    admin("RuleSets/DeleteRuleSet", "DELETE", "/v1/rule-sets/{name}"),
    admin("RuleSets/RollBackRuleSet", "POST", "/v1/rule-sets/{name}/rollback"),
    open("RuleSets/Decide", "POST", "/v1/rule-sets/{name}/decisions"),
    open("RuleSets/DiffRuleSets", "GET", "/v1/rule-sets/{name}/diff"),
];
