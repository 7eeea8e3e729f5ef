import * as torch from "../../../dist/index.js";
import { f32, i32, i64 } from "../../support/tensors.js";

const x = f32([0.3, -1.7, 7.5, -14.5, 23]);
const positive = f32([0.2, 1.4, 3.5, 9, 27]);
const unit = f32([0.15, -0.8, 1.1, 0.6]);
const degrees = i64([0, 1, 4, 7]);
const shapes = i64([1, 2, 5, 12, 20]);

// biome-ignore format: a table
export default [
  { op: "i0", inputs: [x], call: torch.i0, want: f32([1.02263, 1.86396, 268.161, 209594, 8.15142e8]) },
  { op: "special.i0e", inputs: [x], call: torch.special.i0e, want: f32([0.757581, 0.340516, 0.148316, 0.105708, 0.0836489]) },
  { op: "special.i1", inputs: [x], call: torch.special.i1, want: f32([0.151694, -1.19635, 249.585, -202233, 7.9722e8]) },
  { op: "special.i1e", inputs: [x], call: torch.special.i1e, want: f32([0.112378, -0.218553, 0.138041, -0.101996, 0.0818098]) },
  { op: "special.besselJ0", inputs: [x], call: torch.special.besselJ0, want: f32([0.977626, 0.397985, 0.26634, 0.0875449, -0.162413]) },
  { op: "special.besselJ1", inputs: [x], call: torch.special.besselJ1, want: f32([0.148319, -0.577765, 0.135248, -0.193429, -0.0395195]) },
  { op: "special.besselY0", inputs: [positive], call: torch.special.besselY0, want: f32([-1.08111, 0.337895, 0.189022, 0.249937, 0.135215]) },
  { op: "special.besselY1", inputs: [positive], call: torch.special.besselY1, want: f32([-3.32382, -0.479147, 0.410188, 0.104315, -0.0702511]) },
  { op: "special.modifiedBesselK0", inputs: [positive], call: torch.special.modifiedBesselK0, want: f32([1.7527, 0.243655, 0.0195989, 5.08813e-5, 4.51286e-13]) },
  { op: "special.modifiedBesselK1", inputs: [positive], call: torch.special.modifiedBesselK1, want: f32([4.77597, 0.320836, 0.0222394, 5.3637e-5, 4.59569e-13]) },
  { op: "special.scaledModifiedBesselK0", inputs: [positive], call: torch.special.scaledModifiedBesselK0, want: f32([2.14076, 0.98807, 0.649026, 0.412296, 0.240106]) },
  { op: "special.scaledModifiedBesselK1", inputs: [positive], call: torch.special.scaledModifiedBesselK1, want: f32([5.83339, 1.30105, 0.736467, 0.434625, 0.244513]) },
  { op: "special.airyAi", inputs: [x], call: torch.special.airyAi, want: f32([0.278807, 0.388607, 1.91725e-7, -0.0305978, 1.49018e-33]) },
  { op: "special.sphericalBesselJ0", inputs: [x], call: torch.special.sphericalBesselJ0, want: f32([0.985067, 0.583332, 0.125067, 0.0644755, -0.0367922]) },
  { op: "special.zeta", inputs: [shapes, x], call: (s, q) => torch.special.zeta(s.clamp(2, 4), q), want: f32([12.2454, 14.6322, 0.000962073, 32.4696, 2.9235e-5]) },
  { op: "polygamma", inputs: [x], call: (x) => [0, 1, 3].map((n) => torch.polygamma(n, x)), want: [f32([-3.50252, -1.48572, 1.94676, 2.70824, 3.1136]), f32([12.2454, 14.6322, 0.142616, 9.80296, 0.0444371]), f32([743.142, 768.85, 0.00577244, 194.818, 0.00017541])] },
  { op: "igamma", inputs: [shapes, positive], call: torch.igamma, want: f32([0.181269, 0.408167, 0.274555, 0.196992, 0.931281]) },
  { op: "igammac", inputs: [shapes, positive], call: torch.igammac, want: f32([0.818731, 0.591833, 0.725445, 0.803008, 0.0687192]) },
  { op: "special.chebyshevPolynomialT", inputs: [unit, degrees], call: torch.special.chebyshevPolynomialT, want: f32([1, -0.8, 3.0328, 0.97847]) },
  { op: "special.chebyshevPolynomialU", inputs: [unit, degrees], call: torch.special.chebyshevPolynomialU, want: f32([1, -1.6, 9.9056, 1.13326]) },
  { op: "special.chebyshevPolynomialV", inputs: [unit, degrees], call: torch.special.chebyshevPolynomialV, want: f32([1, -2.6, 3.6576, 0.875277]) },
  { op: "special.chebyshevPolynomialW", inputs: [unit, degrees], call: torch.special.chebyshevPolynomialW, want: f32([1, -0.6, 16.1536, 1.39124]) },
  { op: "special.shiftedChebyshevPolynomialT", inputs: [unit, degrees], call: torch.special.shiftedChebyshevPolynomialT, want: f32([1, -2.6, 6.0688, -0.987021]) },
  { op: "special.shiftedChebyshevPolynomialU", inputs: [unit, degrees], call: torch.special.shiftedChebyshevPolynomialU, want: f32([1, -5.2, 16.8976, -1.0198]) },
  { op: "special.shiftedChebyshevPolynomialV", inputs: [unit, degrees], call: torch.special.shiftedChebyshevPolynomialV, want: f32([1, -6.2, 7.8736, -0.855897]) },
  { op: "special.shiftedChebyshevPolynomialW", inputs: [unit, degrees], call: torch.special.shiftedChebyshevPolynomialW, want: f32([1, -4.2, 25.9216, -1.18371]) },
  { op: "special.hermitePolynomialH", inputs: [unit, degrees], call: torch.special.hermitePolynomialH, want: f32([1, -1.6, -22.6544, -383.166]) },
  { op: "special.hermitePolynomialHe", inputs: [unit, degrees], call: torch.special.hermitePolynomialHe, want: f32([1, -0.8, -2.7959, -41.925]) },
  { op: "special.laguerrePolynomialL", inputs: [unit, degrees], call: torch.special.laguerrePolynomialL, want: f32([1, 1.8, -0.596329, -0.50416]) },
  { op: "special.legendrePolynomialP", inputs: [unit, degrees], call: torch.special.legendrePolynomialP, want: f32([1, -0.8, 2.24294, 0.322598]) },
  { op: "nextafter", inputs: [x, positive], call: torch.nextafter, want: f32([0.3, -1.7, 7.5, -14.5, 23]) },
  { op: "frexp", inputs: [x], call: torch.frexp, want: [f32([0.6, -0.85, 0.9375, -0.90625, 0.71875]), i32([-1, 1, 3, 4, 5])] },
];
