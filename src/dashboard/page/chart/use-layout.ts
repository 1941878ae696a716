import Elk from "elkjs/lib/elk-api.js";
import { useEffect, useState } from "react";
import type { Chart } from "../../../protocol/inspection.ts";
import type { Drawing } from "./drawing.ts";
import { layOut } from "./layout.ts";

const elk = new Elk({ workerUrl: "elk-worker.js" });
const layouts = new WeakMap<Chart, Drawing>();

/** A chart is laid out once, off the page's thread. While a new server's is, the old one stays. */
export function useLayout(chart: Chart): Drawing | undefined {
  const [layout, setLayout] = useState(layouts.get(chart));
  useEffect(() => {
    if (layouts.has(chart)) return;
    void layOut(chart, elk).then((made) => {
      layouts.set(chart, made);
      setLayout(made);
    });
  }, [chart]);
  return layout;
}
