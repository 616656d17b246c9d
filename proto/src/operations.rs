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
    open("Placements/SelectNodes", "POST", "/v1/node-selections"),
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
    open("Networks/ListPresets", "GET", "/v1/presets"),
    open("Networks/FindRoutes", "POST", "/v1/machines/{name}/routes"),
    open("Networks/LocateRanks", "POST", "/v1/machines/{name}/coordinates"),
    open("Networks/FindRanks", "POST", "/v1/machines/{name}/ranks"),
    open("Networks/MapFifos", "POST", "/v1/machines/{name}/fifo-maps"),
    open("Networks/LoadLinks", "POST", "/v1/link-loads"),
    open("Networks/Simulate", "POST", "/v1/simulations"),
    open("Networks/SimulateWhatIf", "POST", "/v1/what-ifs"),
];
