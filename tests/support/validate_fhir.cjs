// Reads a JSON list of FHIR R4 resources on standard input, and prints a JSON list of their faults.
globalThis.WebSocket ??= class {}; // Medplum names it on loading, and Node has it only from 22.
const { indexStructureDefinitionBundle, validateResource } = require("@medplum/core");
const { readJson } = require("@medplum/definitions");
const { Fhir } = require("fhir");

indexStructureDefinitionBundle(readJson("fhir/r4/profiles-types.json"));
indexStructureDefinitionBundle(readJson("fhir/r4/profiles-resources.json"));
const fhir = new Fhir();
const faults = [];
for (const resource of JSON.parse(require("fs").readFileSync(0, "utf8"))) {
  const report = (text) => faults.push(`${resource.resourceType}/${resource.id}: ${text}`);
  try {
    validateResource(resource);
  } catch (error) {
    report(error.message);
  }
  for (const { severity, location, message } of fhir.validate(resource).messages) {
    if (severity === "error" || severity === "fatal") report(`${location}: ${message}`);
  }
}
console.log(JSON.stringify(faults));
