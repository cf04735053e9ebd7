// Stops the run unless the case's mechanism is the one that was exported.

#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "chemistry.h"

#if !defined(CHEMISTRY_REACTIONS) || CHEMISTRY_PARAMETERS != 1
#error "Export a gas, with the pressure as its only parameter."
#endif

namespace Foam::stiffbench
{

// The positions of some species in the case.
using Mixture = std::set<label>;

// OpenFOAM converts activation energies with an older gas constant, which the exponential magnifies.
constexpr double rounding = 1e-2;
// Its standard pressure is a bar, where most mechanisms mean an atmosphere. That changes a reverse
// rate by this share for each mole that the reaction gains or loses.
constexpr double barOrAtmosphere = 0.0135;
// Of a mass fraction, per second.
constexpr double negligible = 1e-6;

constexpr const char* theFix = "Export the case's own mechanism, and build this library again.";


// For each of the case's species, its column in a state of the exported code.
inline labelList columnsOf(const speciesTable& species)
{
    if (std::string(chemistry_parameters[0]) != "pressure")
    {
        FatalErrorInFunction
            << "The exported parameter is " << chemistry_parameters[0]
            << ". Export a gas at constant pressure." << exit(FatalError);
    }
    labelList columns(species.size(), -1);
    std::string onlyExported, onlyInCase;
    for (label column = 1; column < CHEMISTRY_SPECIES; ++column)
    {
        const word name(chemistry_species[column], false);
        if (species.found(name)) columns[species[name]] = column;
        else onlyExported += " " + name;
    }
    forAll(species, i)
    {
        if (columns[i] < 0) onlyInCase += " " + species[i];
    }
    if (onlyExported.size() || onlyInCase.size())
    {
        FatalErrorInFunction
            << "The mechanisms differ in their species." << nl
            << "Only in the case:" << onlyInCase.c_str() << nl
            << "Only in the export:" << onlyExported.c_str() << nl << theFix << exit(FatalError);
    }
    return columns;
}


// In a mixture of few species few reactions run, so a slow one cannot hide behind a fast one.
// These are each species alone, each pair, and each side of the case's reactions.
template<class Model>
std::set<Mixture> testMixtures(const Model& model)
{
    std::set<Mixture> mixtures;
    for (label i = 0; i < model.nSpecie(); ++i)
    {
        for (label j = 0; j <= i; ++j) mixtures.insert({i, j});
    }
    for (const auto& reaction : model.reactions())
    {
        for (const auto* side : {&reaction.lhs(), &reaction.rhs()})
        {
            Mixture mixture;
            for (const auto& term : *side) mixture.insert(term.index);
            mixtures.insert(mixture);
        }
    }
    return mixtures;
}


// By OpenFOAM's own code, in the columns of a state, with the error that each rate may have.
struct CaseRates
{
    std::vector<double> state, rates, allowed;

    template<class Model>
    CaseRates
    (
        const Model& model, const labelList& columns, const Mixture& mixture, scalar T, scalar p
    )
    :
        state(CHEMISTRY_SPECIES), rates(state), allowed(CHEMISTRY_SPECIES, negligible)
    {
        const auto& thermo = model.specieThermo();
        scalarField c(columns.size(), 0.0);
        scalar rho = 0, heatCapacity = 0;
        for (const label i : mixture)
        {
            c[i] = p/(constant::thermodynamic::RR*T*mixture.size());
            rho += c[i]*thermo[i].W();
            heatCapacity += c[i]*thermo[i].cp(p, T);
        }
        state[0] = T;
        for (const label i : mixture) state[columns[i]] = c[i]*thermo[i].W()/rho;

        const auto isPresent = [&](const auto& term) { return c[term.index] > 0; };
        const auto canReact = [&](const auto& side)
        {
            return std::all_of(side.begin(), side.end(), isPresent);
        };
        for (const auto& reaction : model.reactions())
        {
            if (!canReact(reaction.lhs()) && !canReact(reaction.rhs())) continue;
            scalar pf, cf, pr, cr, gain = 0;
            label lRef, rRef;
            const scalar rate = model.omega(reaction, c, T, p, pf, cf, lRef, pr, cr, rRef);
            for (const auto& term : reaction.lhs()) gain -= term.stoichCoeff;
            for (const auto& term : reaction.rhs()) gain += term.stoichCoeff;
            const scalar error =
                rounding*mag(pf*cf) + (rounding + barOrAtmosphere*mag(gain))*mag(pr*cr);
            for (const auto* side : {&reaction.lhs(), &reaction.rhs()})
            {
                for (const auto& term : *side)
                {
                    const scalar moles = (side == &reaction.lhs() ? -1 : 1)*term.stoichCoeff;
                    const auto add = [&](label column, scalar perMole)
                    {
                        rates[column] += moles*perMole*rate;
                        allowed[column] += mag(moles*perMole)*error;
                    };
                    add(columns[term.index], thermo[term.index].W()/rho);
                    add(0, -thermo[term.index].ha(p, T)/heatCapacity);
                }
            }
        }
    }
};


template<class Model>
void requireSameRates(const Model& model, const speciesTable& species, const labelList& columns)
{
    // One in each range of the polynomials, and at both ends of a fall-off curve.
    const double conditions[][2] = {{900, 2e6}, {1800, 5e4}};
    std::vector<double> exported(CHEMISTRY_SPECIES);
    for (const Mixture& mixture : testMixtures(model))
    {
        for (const auto& [T, p] : conditions)
        {
            const CaseRates inCase(model, columns, mixture, T, p);
            chemistry_rates(1, inCase.state.data(), &p, exported.data());
            // The temperature comes last, as a species says more about the cause.
            for (label column = CHEMISTRY_SPECIES - 1; column >= 0; --column)
            {
                const double difference = std::abs(exported[column] - inCase.rates[column]);
                if (std::islessequal(difference, inCase.allowed[column])) continue;
                std::string names;
                for (const label i : mixture) names += " " + species[i];
                FatalErrorInFunction
                    << "The mechanisms differ in their reactions or thermodynamic data." << nl
                    << "In a gas of" << names.c_str() << " at " << T << " K and " << p << " Pa, "
                    << chemistry_species[column] << " changes by " << inCase.rates[column]
                    << " per second in the case, and by " << exported[column] << " in the export."
                    << nl << theFix << exit(FatalError);
            }
        }
    }
}

}
