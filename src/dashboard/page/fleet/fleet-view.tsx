import type { ReactNode } from "react";
import { useFleet } from "../state/fleet.ts";
import { AgentMap } from "./agent-map.tsx";
import { Approvals } from "./approvals.tsx";
import { Figures } from "./figures.tsx";
import { Failures, States, Waiting, Workers } from "./tables.tsx";

export function FleetView(): ReactNode {
  const fleet = useFleet((state) => state.fleet);
  if (!fleet) return null;
  return (
    <div className="overview">
      <Approvals />
      <div className="fleet">
        <Figures fleet={fleet} />
        <States fleet={fleet} />
        <Waiting fleet={fleet} />
        <AgentMap />
        <Workers fleet={fleet} />
        <Failures fleet={fleet} />
      </div>
    </div>
  );
}
