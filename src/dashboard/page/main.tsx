import { createRoot } from "react-dom/client";
import { App } from "./app.tsx";
import { watchFleet } from "./state/fleet.ts";

createRoot(document.getElementById("app") as HTMLElement).render(<App />);
void watchFleet();
