// A checkout does not install rivetkit. `npm run test:cluster` does, and checks rivet.ts against its real types.
declare module "rivetkit";
declare module "rivetkit/client";
declare module "rivetkit/db";
