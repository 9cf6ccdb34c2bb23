import { unsupportedMembers } from "../unsupported.ts";

const NAMES =
  "Resolver lookup lookupService resolve resolve4 resolve6 resolveAny resolveCaa resolveCname resolveMx " +
  "resolveNaptr resolveNs resolvePtr resolveSoa resolveSrv resolveTxt reverse";

export default unsupportedMembers("dns/promises", NAMES);
